/* The blocks in one copy's caches. Thousands of threads have millions, mostly side by side. */
#pragma once

#include "allocator/jemalloc/copy.h"

struct cached {
    const struct copy *copy;
    GHashTable *small; /* a size and a stretch of 64 such blocks -> a bit for each cached one */
    GArray *others;    /* as in free_blocks.h: large blocks, and those of the caches themselves */
};

struct cached jemalloc_cached_new(const struct copy *copy);
void jemalloc_cached_release(struct cached *cached);
void jemalloc_cached_add(struct cached *cached, unsigned class, const uint64_t *blocks,
                         size_t count);
/* `others` must be sorted by now. */
void jemalloc_cached_mark(const struct cached *cached, struct slab *slab);
