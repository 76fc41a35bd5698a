/* Takes the stack of a hit into thread.walk, innermost first, with each interpreter's frames. */
#pragma once

#include "core/stack.h"
#include "core/unwind.h"
#include "python/frames.h"

static __always_inline void take_stack(const struct hit *hit, struct frame_registers from)
{
    begin_walk(&hit->thread->walk, from, hit->process->salt);
    walk_native_frames(hit->thread);
    if (hit->process->setting[SETTING_PYTHON])
        add_python_frames(hit);
}
