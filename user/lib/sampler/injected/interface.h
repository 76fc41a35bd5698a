/* What the injected image exports, beside sites.h. Like those symbols, these never change. */
#pragma once

#include <stdint.h>

/* Whole pages of .bss, which must be wiped in a forked child. */
#define SAMPLER_THREADS allocprof_sample3_threads
/* A struct sampler_control. */
#define SAMPLER_CONTROL allocprof_sample3_control

#define MAX_HOOKED_FILES 64

struct sampler_control {
    uint32_t may_undo;                /* set by allocprof if the process may call madvise */
    uint32_t undoing;                 /* not 0 while a thread may be dropping patched pages */
    uint64_t stubs[MAX_HOOKED_FILES]; /* allocprof's notes; the image does not read them */
};

/* A thread's first choice of slot is the top bits of the low half of its pointer times the factor.
 */
#define THREAD_SLOT_BITS 12
#define THREAD_SLOT_BYTES 64
#define THREAD_HASH_FACTOR 0x61c88647
