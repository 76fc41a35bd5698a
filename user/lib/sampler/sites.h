/*
 * What the sampler exports for allocprof. A service keeps its library through an upgrade of
 * allocprof, so these never change their meaning; new ones get a new number.
 */
#pragma once

/* Functions that begin with a one-byte nop. */
#define SAMPLER_PICKED                                                                         \
    allocprof_sample1_picked                  /* (block, size, blocks and bytes it stands for) \
                                               */
#define SAMPLER_FREED allocprof_sample1_freed /* (block), which may not have been picked */
#define SAMPLER_KEPT allocprof_sample1_kept   /* (block): the realloc that freed it has failed */

/*
 * The mean gap between picks, as one 16-bit semaphore a bit, each with a nop that never runs. The
 * kernel raises one while a probe is on its nop, so the mean goes back to 0 however allocprof ends.
 */
#define SAMPLER_MEAN allocprof_sample1_mean
#define SAMPLER_MEAN_SITES allocprof_sample1_mean_sites
#define SAMPLER_MEAN_BITS 32
