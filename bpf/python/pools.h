/*
 * Predicts which block pymalloc will return. It is inlined into hundreds of callers, so no single
 * site sees the result; but under the GIL its pool lists determine the result.
 */
#pragma once

#include "python/thread.h"

#define SIZE_STEP 16
#define POOL_BYTES 16384
#define POOLS_TO_ARENAS 536 /* from the lists of pools to the list of usable arenas */
#define USES_MAIN_POOLS (1 << 5)

struct pool {
    __u64 blocks_in_use;
    __u64 free_block;
    __u64 next, previous;
    __u32 arena, size_class;
    __u32 next_offset, last_offset;
};

struct arena {
    __u64 address;
    __u64 unused_pools;
    __u32 free_count, total_count;
    __u64 free_pool;
};

static __always_inline bool is_small(__u64 size)
{
    return size - 1 < MAX_SMALL_SIZE;
}

/* The size of the block at `address`, or 0 if it is not in a pool. */
__noinline __u64 pool_block_size(__u64 address)
{
    __u64 into = address % POOL_BYTES;
    struct pool pool;

    if (!read_user(&pool, sizeof(pool), address - into))
        return 0;
    __u64 size = (pool.size_class + 1ULL) * SIZE_STEP;

    if (!is_small(size) || pool.last_offset != POOL_BYTES - size || (into - sizeof(pool)) % size)
        return 0;
    return size;
}

static __always_inline __u64 pool_lists(const struct python_thread *py)
{
    const struct python_layout *layout = &py->build.layout;
    __u64 interpreter = py->interpreter;

    if (layout->pools == POOLS_STATIC)
        return py->bias + py->build.pools;
    if (layout->pools == POOLS_BY_POINTER)
        return read_word(interpreter + layout->interp_pools);
    if (read_word(interpreter + layout->interp_features) & USES_MAIN_POOLS)
        interpreter = read_word(py->bias + py->build.runtime + layout->runtime_main);
    return interpreter + layout->interp_pools;
}

/*
 * Needs load_state(). If the block will be the first of an arena that is not mapped yet, returns 0
 * and sets `*list` to the list that its pool will join.
 */
__noinline __u64 next_block(struct python_thread *py, __u64 size, __u64 *list)
{
    if (!py || !list)
        return 0;
    __u64 size_class = (size - 1) / SIZE_STEP, lists = pool_lists(py);
    __u64 own_list = lists + 16 * size_class, first = read_word(own_list);
    struct arena arena;
    struct pool pool;

    /* The head of an empty list looks like a pool that links to itself. */
    if (first != own_list - __builtin_offsetof(struct pool, next))
        return read_word(first + __builtin_offsetof(struct pool, free_block));
    __u64 usable =
        read_word(py->build.layout.pools == POOLS_STATIC ? py->bias + py->build.usable_arenas
                                                         : lists + POOLS_TO_ARENAS);

    if (!usable || !read_user(&arena, sizeof(arena), usable)) {
        *list = own_list;
        return 0;
    }
    if (!arena.free_pool)
        return arena.unused_pools + sizeof(pool);
    read_user(&pool, sizeof(pool), arena.free_pool);
    return pool.size_class == size_class ? pool.free_block : arena.free_pool + sizeof(pool);
}

/* The block that next_block() could not predict, or 0 if it still does not exist. */
static __always_inline __u64 first_block_on(__u64 list)
{
    __u64 pool = read_word(list);

    return pool && pool % POOL_BYTES == 0 ? pool + sizeof(struct pool) : 0;
}

static __always_inline bool resizes_in_place(__u64 block_size, __u64 size)
{
    return size <= block_size && 4 * size > 3 * block_size;
}
