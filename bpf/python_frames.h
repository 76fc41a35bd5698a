#pragma once

#include "probe.h"
#include "unwind.h"

/* Called after the native walk, in a process whose SETTING_PYTHON is not 0. */
static __always_inline void add_python_frames(const struct hit *hit)
{
}
