/*
 * Predicts which block pymalloc will return. It is inlined into hundreds of callers, so no single
 * site sees the result; but under the GIL its pool lists determine the result.
 */
#pragma once

#include "python/thread.h"

static __always_inline bool is_small(__u64 size)
{
    return size - 1 < MAX_SMALL_SIZE;
}

static __always_inline __u64 offset_in_pool(const struct python_layout *layout, __u64 address)
{
    return address & (layout->pool_bytes - 1ULL);
}

/* The size of the block at `address`, or 0 if it is not in a pool. */
__noinline __u64 pool_block_size(struct python_thread *py, __u64 address)
{
    if (!py)
        return 0;
    const struct python_layout *layout = &py->build.layout;
    __u64 into = offset_in_pool(layout, address);

    if (!copy_structure(py, address - into, layout->pool_header))
        return 0;
    __u64 size = (FIELD(__u32, py->copy, layout->pool_size_class) + 1ULL) * SIZE_STEP;

    if (!is_small(size) ||
        FIELD(__u32, py->copy, layout->pool_last_offset) != layout->pool_bytes - size ||
        (into - layout->pool_header) % size)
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
    if (read_word(interpreter + layout->interp_features) & layout->uses_main_pools)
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
    const struct python_layout *layout = &py->build.layout;

    /* The head of an empty list looks like a pool that links to itself. */
    if (first != own_list - layout->pool_next)
        return read_word(first + layout->pool_free_block);
    __u64 usable = read_word(layout->pools == POOLS_STATIC ? py->bias + py->build.usable_arenas
                                                           : lists + layout->pools_to_arenas);

    if (!usable || !copy_structure(py, usable, layout->arena_bytes)) {
        *list = own_list;
        return 0;
    }
    __u64 pool = FIELD(__u64, py->copy, layout->arena_free_pool);

    if (!pool)
        return FIELD(__u64, py->copy, layout->arena_uncarved) + layout->pool_header;
    copy_structure(py, pool, layout->pool_header);
    if (FIELD(__u32, py->copy, layout->pool_size_class) != size_class)
        return pool + layout->pool_header;
    return FIELD(__u64, py->copy, layout->pool_free_block);
}

/* The block that next_block() could not predict, or 0 if it still does not exist. */
static __always_inline __u64 first_block_on(const struct python_layout *layout, __u64 list)
{
    __u64 pool = read_word(list);

    return pool && !offset_in_pool(layout, pool) ? pool + layout->pool_header : 0;
}

static __always_inline bool resizes_in_place(__u64 block_size, __u64 size)
{
    return size <= block_size && 4 * size > 3 * block_size;
}
