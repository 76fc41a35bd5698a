/*
 * What the sampler exports for allocprof. A running service keeps its library when allocprof is
 * upgraded, so a symbol whose meaning changes gets a new number. allocprof then refuses a library
 * that lacks any of these, and knows it for a sampler by SAMPLER_PICKED, which must keep its name.
 */
#pragma once

/* Functions that begin with a one-byte nop. */

/* (block, size, blocks and bytes it stands for) */
#define SAMPLER_PICKED allocprof_sample1_picked
#define SAMPLER_FREED allocprof_sample1_freed /* (block), which may not have been picked */
#define SAMPLER_KEPT allocprof_sample1_kept   /* (block): the realloc that freed it has failed */
/* As SAMPLER_PICKED, for CPython's allocators. */
#define SAMPLER_PYTHON_PICKED allocprof_sample2_python_picked
/* As that, with the window's number too. Only the injected image needs to have this site. */
#define SAMPLER_PYTHON_WINDOW_PICKED allocprof_sample3_python_window_picked
/* (block or NULL): if the last pick that was made under the GIL is to hold an object, it does. */
#define SAMPLER_PYTHON_FILLED allocprof_sample2_python_filled

/* A pointer that is not NULL once preloaded hooks on CPython's allocators are known to hold. */
#define SAMPLER_PYTHON_HOOK allocprof_sample2_python_hook

/*
 * The mean gap between picks: each bit is a 16-bit semaphore with a nop that never runs. The kernel
 * raises it while a probe is attached to the nop, so the mean returns to 0 however allocprof ends.
 */
#define SAMPLER_MEAN allocprof_sample1_mean
#define SAMPLER_MEAN_SITES allocprof_sample1_mean_sites
#define SAMPLER_MEAN_BITS 32
