/* Readies the injected sampler for CPython's small blocks, and says where no sampler sees them. */
#pragma once

#include "runtime/python/build.h"
#include "source/source.h"

struct sampling;

struct sampling *sampling_new(const struct context *context);
void sampling_free(struct sampling *sampling);

/* Fills in `build->tables`, if its allocator can be hooked. */
void sampling_study(struct binary *binary, struct build *build);
/* `python` is the interpreter's mapping, and `build` is its file's. */
void sampling_hook(struct sampling *sampling, const struct image *image,
                   const struct mapping *python, const struct build *build,
                   const struct mapping *sampler, struct entry *entry);
void sampling_poll(struct sampling *sampling, struct image *image, const struct mapping *python,
                   const struct build *build, bool last);
void sampling_forget(struct sampling *sampling, const struct image *image);
void sampling_stop(struct sampling *sampling);

/* The processor's thunk.c. Maps a jump to `to`, at an address one byte away from `near`; or 0. */
uint64_t map_thunk(struct entry *entry, uint64_t near, uint64_t to);
