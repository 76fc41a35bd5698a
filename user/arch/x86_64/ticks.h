/* A clock that allocprof and a target share, and that needs neither libc nor a system call. */
#pragma once

#include <stdint.h>

static inline uint64_t read_ticks(void)
{
    return __builtin_ia32_rdtsc();
}
