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

#define RSS_OF(mm, kind)                            \
    (bpf_core_field_exists((mm)->rss_stat[0].count) \
         ? BPF_CORE_READ(mm, rss_stat[kind].count)  \
         : BPF_CORE_READ((struct mm_struct___until_6_1 *)(mm), rss_stat.count[kind].counter))

static __always_inline void read_rss(struct task_struct *task, __s64 rss[RSS_KINDS])
{
    struct mm_struct *mm = BPF_CORE_READ(task, mm);

    rss[RSS_FILE] = RSS_OF(mm, RSS_FILE);
    rss[RSS_ANONYMOUS] = RSS_OF(mm, RSS_ANONYMOUS);
    rss[RSS_SWAPPED] = RSS_OF(mm, RSS_SWAPPED);
    rss[RSS_SHARED] = RSS_OF(mm, RSS_SHARED);
}
