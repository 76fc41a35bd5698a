/* Where the stack of a hit starts. */
#pragma once

#include "core/probe.h"

#define MAX_INNER_FRAMES 8

/* The probed instruction's own frame. After a return probe, that is the caller's. */
static __always_inline struct frame_registers frame_here(const struct hit *hit, bool returning)
{
    return own_frame(hit->regs, returning);
}

/* The stack pointer at the entry of the probed function, which tells its call from others. */
static __always_inline __u64 entry_sp_of(const struct hit *hit)
{
    return REGS_SP(hit->regs) + hit->site.stack_depth;
}

static __always_inline struct frame_registers frame_of_caller(const struct hit *hit)
{
    return caller_frame(hit->regs, entry_sp_of(hit), REGS_FP(hit->regs));
}

/* Whether the stack just taken is that of a call whose allocation is counted elsewhere. */
__noinline int is_inner_call(struct walk *walk)
{
    for (__u32 i = 0; walk && i < MAX_INNER_FRAMES && i < walk->depth; i++) {
        __u64 frame = walk->frames[i];
        __u8 *inner = bpf_map_lookup_elem(&inner_calls, &frame);

        if (inner && (i == 0 || *inner == INNER_AT_ANY_DEPTH))
            return true;
    }
    return false;
}
