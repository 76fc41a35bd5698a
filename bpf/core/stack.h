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

static __always_inline bool is_inner_at(enum inner_call kind, __u32 depth)
{
    if (config.frees_may_end && kind == INNER_ONCE_FREES_END) {
        const struct control *c = get_control();

        return c && c->frees_have_ended;
    }
    return depth == 0 || kind == INNER_AT_ANY_DEPTH;
}

/* Whether the stack just taken is that of a call whose allocation is counted elsewhere. */
__noinline int is_inner_call(struct walk *walk)
{
    for (__u32 i = 0; walk && i < MAX_INNER_FRAMES && i < walk->depth; i++) {
        __u64 frame = walk->frames[i];
        __u8 *inner = bpf_map_lookup_elem(&inner_calls, &frame);

        if (inner && is_inner_at(*inner, i))
            return true;
    }
    return false;
}
