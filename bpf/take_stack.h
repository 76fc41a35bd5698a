/* Takes the stack of a hit into thread.walk, innermost first, with each interpreter's frames. */
#pragma once

#include "arch_walk.h"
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
