/* Takes the stack of a hit into thread.walk, innermost first, with each interpreter's frames. */
#pragma once

#include "core/stack.h"
#include "core/unwind.h"
#include "java/frames.h"
#include "python/frames.h"

/* After begin_walk() or begin_walk_at_exit(). */
static __always_inline void finish_stack(const struct hit *hit)
{
    const struct inherited_parts *settings = &hit->process->inherited;

    walk_native_frames(hit->thread);
    if (settings->java.interpreter)
        find_java_methods(hit->thread, settings->java.interpreter,
                          settings->java.interpreter_bytes);
    if (settings->python.module)
        add_python_frames(hit);
}

static __always_inline void take_stack(const struct hit *hit, struct frame_registers from)
{
    begin_walk(&hit->thread->walk, from, hit->process->salt);
    finish_stack(hit);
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
