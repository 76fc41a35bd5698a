/* Finds a copy's caches of free blocks: one in each thread, and those that the program has made. */
#pragma once

#include "allocator/jemalloc/cached.h"

/*
 * Adds to `cached` the blocks in them, and the blocks that they themselves take up. Adds to
 * `leaf_keys`, a set of ranges, the words of threads' records that only look like pointers.
 */
void jemalloc_caches_read(const struct copy *copy, const GArray *base_blocks, struct cached *cached,
                          GArray *leaf_keys);
