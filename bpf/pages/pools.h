/*
 * Which pages are plainly in no pool of an allocator or a collector, so that their first touch is
 * their user's: those of a plain mapping, and those of one large buffer.
 */
#pragma once

#include "pages/owners.h"
#include "pages/touches.h"

#define PYTHON_ARENA_BYTES (1 << 20)
#define OLD_PYTHON_ARENA_BYTES (256 << 10)

/* An allocator touches pages of its own more often than this, as it hands out smaller blocks. */
#define LARGE_SWEEP_PAGES (8 << (20 - PAGE_BITS))
#define LARGE_SWEEP_FAULTS 16
#define SWEEP_GAP_PAGES 8 /* memcpy works on several pages at once */

/* Pools are reserved first, or put at chosen addresses. Only Python's are told by their size. */
static __always_inline bool maps_plainly(const struct hit *hit)
{
    __u64 length = CALL_ARGUMENT_2(hit->regs);

    return !CALL_ARGUMENT_1(hit->regs) && CALL_ARGUMENT_3(hit->regs) & PROT_WRITE &&
           (CALL_ARGUMENT_4(hit->regs) & (MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE)) ==
               MAP_ANONYMOUS &&
           !(hit->process->inherited.python.module &&
             (length == PYTHON_ARENA_BYTES || length == OLD_PYTHON_ARENA_BYTES));
}

/* Keeps the newest plain mapping, which is about to be touched, and the largest others. */
__noinline int note_mapping(struct process *p, __u64 first, __u64 end, __u32 is_plain)
{
    if (!p)
        return 0;
    struct page_range *smallest = p->inherited.pages.plain;

    for (int i = 0; i < PLAIN_MAPPINGS; i++) {
        struct page_range *range = &p->inherited.pages.plain[i];

        if (is_plain && first <= range->end && range->first <= end) {
            range->first = range->first < first ? range->first : first;
            range->end = range->end > end ? range->end : end;
            return 0;
        }
        if (first < range->end && range->first < end)
            range->first = range->end = 0;
        if (range->end - range->first < smallest->end - smallest->first)
            smallest = range;
    }
    if (is_plain) {
        smallest->first = first;
        smallest->end = end;
    }
    return 0;
}

__noinline int is_in_plain_mapping(const struct process *p, __u64 page)
{
    for (int i = 0; p && i < PLAIN_MAPPINGS; i++)
        if (page >= p->inherited.pages.plain[i].first && page < p->inherited.pages.plain[i].end)
            return true;
    return false;
}

__noinline int extend_sweep(struct sweep *sweep, __u64 row, __u64 first, __u64 end)
{
    if (!sweep)
        return 0;
    if (row != sweep->row || first > sweep->end + SWEEP_GAP_PAGES ||
        end + SWEEP_GAP_PAGES < sweep->first)
        *sweep = (struct sweep){row, first, end, 0, false};
    sweep->first = first < sweep->first ? first : sweep->first;
    sweep->end = end > sweep->end ? end : sweep->end;
    sweep->faults++;
    return 0;
}

/* The tag of pages that a row is about to get. A sweep that has become large gets it throughout. */
__noinline int tag_for(const struct process *p, struct sweep *sweep, const struct grant *grant,
                       __u32 type)
{
    if (!p || !sweep || !grant || (type != PAGE_ANONYMOUS && type != PAGE_HEAP))
        return TAG_NONE;
    __u32 tag = type == PAGE_HEAP ? TAG_APART_HEAP : TAG_APART_ANONYMOUS;

    extend_sweep(sweep, grant->row, grant->first, grant->first + grant->count);
    if (sweep->is_large || is_in_plain_mapping(p, grant->first))
        return tag;
    if (sweep->faults < LARGE_SWEEP_FAULTS || sweep->end - sweep->first < LARGE_SWEEP_PAGES)
        return TAG_NONE;
    sweep->is_large = true;
    tag_pages(name_of(p), sweep->first, sweep->end, grant->row, tag);
    return tag;
}
