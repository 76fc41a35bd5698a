/* Who a task is, in allocprof's PID namespace, and how large. */
#pragma once

#include "core/maps.h"

static __always_inline struct upid *pid_at_level(struct pid *pid, __u32 level)
{
    return (void *)pid + bpf_core_field_offset(struct pid, numbers) +
           (__u64)level * bpf_core_type_size(struct upid);
}

/* 0 for a task outside the namespace. */
static __always_inline __u32 thread_id(struct control *c, struct task_struct *task)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct upid *upid = pid_at_level(pid, c->namespace_level);

    if (BPF_CORE_READ(pid, level) < c->namespace_level ||
        BPF_CORE_READ(upid, ns, ns.inum) != c->namespace_inode)
        return 0;
    return BPF_CORE_READ(upid, nr);
}

static __always_inline __u32 process_id(struct control *c, struct task_struct *task)
{
    return thread_id(c, BPF_CORE_READ(task, group_leader));
}

#define PAGES_OF(mm, kind)                          \
    (bpf_core_field_exists((mm)->rss_stat[0].count) \
         ? BPF_CORE_READ(mm, rss_stat[kind].count)  \
         : BPF_CORE_READ((struct mm_struct___until_6_1 *)(mm), rss_stat.count[kind].counter))

static __always_inline void count_pages(struct task_struct *task, __s64 pages[PAGE_KINDS])
{
    struct mm_struct *mm = BPF_CORE_READ(task, mm);

    pages[PAGES_FILE] = PAGES_OF(mm, PAGES_FILE);
    pages[PAGES_ANONYMOUS] = PAGES_OF(mm, PAGES_ANONYMOUS);
    pages[PAGES_SWAPPED] = PAGES_OF(mm, PAGES_SWAPPED);
    pages[PAGES_SHARED] = PAGES_OF(mm, PAGES_SHARED);
}
