/* Where a walk of the stack begins, on x86-64: the return address is there, not in a register. */
#pragma once

#include "core/stack.h"
#include "core/unwind.h"

/* Starts at `from`. A pc of 0 stands for the return address that is kept below its sp. */
static __always_inline void begin_walk(struct walk *walk, struct frame_registers from, __u64 salt)
{
    walk->at = from;
    walk->salt = salt;
    walk->depth = 0;
    walk->hash = 0;
    if (move_window(walk, return_slot_below(from.sp)) && !from.pc)
        walk->at.pc = walk->window[0];
}

/* Likewise, where the caller's frame pointer is on the stack: one copy has both words. */
__noinline int begin_walk_with_saved_fp(struct walk *walk, __u64 entry_sp, __u64 fp_slot,
                                        __u64 salt)
{
    if (!walk)
        return 0;
    __u64 sp = sp_after_return(entry_sp);

    walk->at = (struct frame_registers){0, sp, 0, 1};
    walk->salt = salt;
    walk->depth = 0;
    walk->hash = 0;
    if (move_window(walk, fp_slot))
        walk->at.fp = walk->window[0];
    read_stack(walk, return_slot_below(sp), &walk->at.pc);
    return 0;
}

/* Starts at the caller of the function that was entered at `entry_sp`; see struct call_exit. */
static __always_inline void begin_walk_at_exit(const struct hit *hit, __u64 entry_sp,
                                               bool has_returned)
{
    struct walk *walk = &hit->thread->walk;
    __u8 place = hit->site.place[2];

    if (has_returned)
        begin_walk(walk, frame_here(hit, true), hit->process->salt);
    else if (place < PLACE_STACK)
        begin_walk(walk, caller_frame(hit->regs, entry_sp, operand(hit, 2)), hit->process->salt);
    else
        begin_walk_with_saved_fp(walk, entry_sp, REGS_SP(hit->regs) + 8ULL * (place - PLACE_STACK),
                                 hit->process->salt);
}
