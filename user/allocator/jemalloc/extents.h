/* An extent is a run of pages: a slab of small blocks, one large block, or free memory. */
#pragma once

#include "allocator/jemalloc/copy.h"

#define MAX_SLAB_BLOCKS 8192 /* of 8 bytes, in the largest page */

enum extent_use {
    EXTENT_SLAB,
    EXTENT_LARGE,
    EXTENT_DIRTY, /* free, and not given back yet */
    EXTENT_FREE,  /* given back, or never used */
};

struct extent {
    struct range pages;
    enum extent_use use;
    struct slab blocks;     /* one if it is large, none if it is free; `free` points below */
    int64_t doubtful_bytes; /* by which a slab's bitmap and its count differ */
    uint64_t bitmap[SLAB_WORDS(MAX_SLAB_BLOCKS)];
};

/* Reads the extent that the tree has for `address`. Returns false unless it passes all checks. */
bool extent_read(const struct copy *copy, uint64_t address, struct extent *extent);
/* The block that starts at `address`, whether in use or in a cache; empty if there is none. */
struct range extent_block_at(const struct copy *copy, uint64_t address);
