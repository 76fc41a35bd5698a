/* A cache is an array of bins, one for each size class, whose stacks of blocks lie end to end. */
#pragma once

#include "allocator/jemalloc/cached.h"

#define BIN_BYTES 24
#define BINS_TO_RECOGNISE 3

/* Whether these BINS_TO_RECOGNISE bins could be the first of a cache. */
bool bins_look_right(const struct copy *copy, const uint64_t *words);
/*
 * Adds the blocks in the cache whose bins are at `address` to `cached`, which may be NULL. Returns
 * where its stacks begin, or 0 if it is no cache.
 */
uint64_t bins_read(const struct copy *copy, uint64_t address, struct cached *cached);
/* Whether the block holds the stacks of some cache. Only from 5.3 on does that show. */
bool bins_have_stacks_in(const struct copy *copy, struct range block);
