#include "runtime/python/snapshot/arenas.h"

#include "runtime/python/snapshot/pools.h"

#define LEAST_ARENAS 16 /* the table doubles from there */
#define MAX_ARENA_POOLS 128
#define POOL_ARENA 32 /* its place in the table */

struct arena_object {
    uint64_t address, uncarved;
    uint32_t free_pools, pools;
    uint64_t free_list, next, previous;
};

static bool is_arena(const struct arena_object *arena)
{
    return arena->address && arena->pools && arena->pools <= MAX_ARENA_POOLS &&
           arena->free_pools <= arena->pools && arena->uncarved % POOL_BYTES == 0 &&
           arena->uncarved - align_up(arena->address, POOL_BYTES) <=
               (uint64_t)arena->pools * POOL_BYTES;
}

static int64_t missing_in_table(struct runtime_heap *scan, uint64_t table, uint64_t count)
{
    struct arena_object arena;
    int64_t missing = 0;
    bool is_table = false;

    for (uint64_t i = 0; i < count && !space_is_exhausted(scan->space); i++) {
        space_read(scan->space, table + i * sizeof(arena), &arena, sizeof(arena));
        if (!arena.address)
            continue;
        if (!is_arena(&arena))
            return 0;
        int64_t unlisted = 0;

        for (uint64_t pool = align_up(arena.address, POOL_BYTES); pool < arena.uncarved;
             pool += POOL_BYTES) {
            if (!ranges_contain(scan->covered, pool))
                unlisted++;
            else
                is_table |= (uint32_t)space_word(scan->space, pool + POOL_ARENA) == i;
        }
        missing += POOL_BYTES * MIN(unlisted, arena.pools - arena.free_pools);
    }
    return is_table ? missing : 0;
}

/* Each interpreter with an allocator of its own has a table, which only its size gives away. */
int64_t python_arenas_missing(struct runtime_heap *scan)
{
    int64_t missing = 0;

    FOR_EACH (const struct series, series, scan->graph->series) {
        uint64_t fit = series->size / sizeof(struct arena_object);
        uint64_t count = fit >= LEAST_ARENAS ? 1ULL << (g_bit_storage(fit) - 1) : 0;
        uint64_t slack = series->size - count * sizeof(struct arena_object);

        if (series->is_pool || !count || slack > (series->size < 16 * PAGE_BYTES ? 24 : PAGE_BYTES))
            continue;
        for (uint32_t i = 0; i < series->count; i++)
            missing += missing_in_table(scan, block_in(series, i).start, count);
    }
    return missing;
}
