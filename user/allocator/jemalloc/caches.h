/* Finds a copy's caches of free blocks: one in each thread, and those that the program has made. */
#pragma once

#include "allocator/jemalloc/copy.h"

/*
 * Adds to `cached` the blocks in them, and the blocks that they themselves take up. Adds to
 * `covered` the words in threads' records that only look like pointers to blocks.
 */
void jemalloc_caches_read(const struct copy *copy, const GArray *base_blocks, GArray *cached,
                          GArray *covered);
