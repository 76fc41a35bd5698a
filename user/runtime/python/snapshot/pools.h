/* The pools of pymalloc, which has the blocks of up to 512 bytes. */
#pragma once

#include "runtime/python/snapshot/state.h"

struct pool {
    uint8_t bytes[MAX_POOL_BYTES];
    bool is_free[MAX_POOL_BYTES / SIZE_STEP];
};

/* Adds a node for each place in each pool, and accounts for their memory. */
void pools_list(const struct python_heap *heap);
/* False if the pool never held still; then blocks may be free that `is_free` does not list. */
bool pool_read(const struct python_heap *heap, const struct series *blocks, struct pool *pool);
