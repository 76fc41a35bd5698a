/* The pools of pymalloc, which has the blocks of up to 512 bytes. */
#pragma once

#include "runtime/object_reader.h"

#define POOL_BYTES 16384
#define POOL_HEADER 48
#define MAX_POOL_BLOCKS (POOL_BYTES / 16)

struct pool {
    uint8_t bytes[POOL_BYTES];
    bool is_free[MAX_POOL_BLOCKS];
};

/* Adds a node for each place in each pool, and accounts for their memory. */
void pools_list(struct runtime_heap *scan);
/* False if the pool never held still; then blocks may be free that `is_free` does not list. */
bool pool_read(struct space *space, const struct series *blocks, struct pool *pool);
