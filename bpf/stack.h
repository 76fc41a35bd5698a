/* Takes the stack of a hit, innermost frame first, into thread.walk. */
#pragma once

#include "probe.h"
#include "python_frames.h"
#include "unwind.h"

static __always_inline void take_stack(const struct hit *hit, struct frame_registers from)
{
    begin_walk(&hit->thread->walk, from, hit->process->salt);
    walk_native_frames(hit->thread);
    if (hit->process->setting[SETTING_PYTHON])
        add_python_frames(hit);
}

/* The probed instruction's own frame. After a return probe, that is the caller's. */
static __always_inline struct frame_registers frame_here(const struct hit *hit, bool returning)
{
    return (struct frame_registers){REGS_PC(hit->regs), REGS_SP(hit->regs), REGS_FP(hit->regs),
                                    returning};
}

/* At a function's entry site, cookie.extra is how far sp has moved below the return address. */
static __always_inline __u64 return_slot(const struct hit *hit)
{
    return REGS_SP(hit->regs) + hit->site.extra;
}

/* Its pc is left 0, for take_stack() to read along with the rest. */
static __always_inline struct frame_registers frame_of_caller(const struct hit *hit)
{
    return (struct frame_registers){0, return_slot(hit) + 8, REGS_FP(hit->regs), 1};
}

/* Whether the stack just taken starts at a call whose allocation is counted elsewhere. */
static __always_inline bool is_inner_call(const struct hit *hit)
{
    struct walk *walk = &hit->thread->walk;

    return walk->depth && bpf_map_lookup_elem(&inner_calls, &walk->frames[0]);
}
