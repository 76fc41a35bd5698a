/* Gives pages that come to the row of the thread's stack. */
#pragma once

#include "pages/ours.h"
#include "pages/pools.h"
#include "take_stack.h"

struct backing {
    bool has_file, is_shared, is_in_memory;
};

static long read_backing(struct task_struct *task, struct vm_area_struct *vma, void *backing)
{
    struct backing *to = backing;

    to->has_file = BPF_CORE_READ(vma, vm_file) != NULL;
    to->is_shared = BPF_CORE_READ(vma, vm_flags) & VM_SHARED;
    to->is_in_memory = BPF_CORE_READ(vma, vm_file, f_inode, i_sb, s_magic) == TMPFS_MAGIC;
    return 0;
}

/* For a page that is not asked for as zeros. It may be the page cache's, or come back from swap. */
__noinline int type_of_page(__u64 address, __u64 error, __u64 order)
{
    struct backing backing = {};

    /* A mapping that cannot be found passes for anonymous memory. */
    read_mapping(address, read_backing, &backing);
    if (backing.is_shared)
        return backing.is_in_memory ? PAGE_SHARED : PAGE_NONE;
    if (!(error & FAULT_WRITE))
        return PAGE_NONE;
    if (order && !backing.has_file)
        return PAGE_ANONYMOUS;
    return backing.has_file || error & FAULT_PRESENT ? PAGE_COPIED : PAGE_NONE;
}

/* Returns the type, having noted where the heap ends. */
static __always_inline __u64 mark_heap(struct process *p, __u64 address, __u64 end, __u64 type)
{
    struct mm_struct *mm = bpf_get_current_task_btf()->mm;

    if (address < mm->start_brk || address >> PAGE_BITS >= pages_up_to(mm->brk))
        return type;
    if (end > p->inherited.pages.heap_end)
        p->inherited.pages.heap_end = end;
    return type == PAGE_ANONYMOUS ? PAGE_HEAP : type;
}

static __always_inline void add_cost(struct page_totals *totals, __u64 ns)
{
    __sync_fetch_and_add(&totals->hits, 1);
    if (ns)
        __sync_fetch_and_add(&totals->ns, ns);
}

/* `grant` has its range and action. */
static __always_inline void charge(struct hit *hit, struct touch *touch, struct grant *grant,
                                   __u64 type)
{
    struct page_totals *totals = get_page_totals();
    struct process *p = hit->process;

    if (!totals)
        return;
    if (grant->count == 1 &&
        !is_picked(p->image, grant->first / SPAN_PAGES, current_doubling(totals))) {
        extend_sweep(&touch->sweep, touch->sweep.row, grant->first, grant->first + 1);
        return;
    }
    if (!find_thread(hit, NULL))
        return;
    __u64 started = ++hit->thread->hits % TIMED_HIT_INTERVAL == 0 ? bpf_ktime_get_ns() : 0;

    p->inherited.pages.memory = (__u64)bpf_get_current_task_btf()->mm;
    type = mark_heap(p, grant->first << PAGE_BITS, grant->first + grant->count, type);
    if (is_our_page(p, grant->first)) {
        grant->row = NO_ROW;
        grant->tag = TAG_OURS;
    } else {
        take_stack(hit, frame_here(hit, false));
        grant->row = find_or_create_account(hit, ORIGIN_PAGES, type, 1 << PAGE_BITS).key;
        grant->tag = tag_for(p, &touch->sweep, grant, type);
    }
    if (grant->row != ROW_LOST)
        own_pages(name_of(p), grant);
    else
        __sync_fetch_and_add(&totals->dropped, grant->count);
    add_cost(totals, started ? TIMED_HIT_INTERVAL * (bpf_ktime_get_ns() - started) : 0);
}
