#include "runtime/python/snapshot/arenas.h"

#define LEAST_ARENAS 16 /* the table doubles from there */
#define MAX_ARENA_POOLS 128

struct arena_object {
    uint64_t address, uncarved;
    uint32_t free_pools, pools;
};

static struct arena_object read_arena(const struct python_heap *heap, uint64_t address)
{
    uint8_t bytes[UINT8_MAX];

    space_read(heap->space, address, bytes, heap->common.arena_bytes);
    return (struct arena_object){
        .address = COPIED(uint64_t, bytes, heap->layout.arena_address),
        .uncarved = COPIED(uint64_t, bytes, heap->common.arena_uncarved),
        .free_pools = COPIED(uint32_t, bytes, heap->layout.arena_free_count),
        .pools = COPIED(uint32_t, bytes, heap->layout.arena_pool_count),
    };
}

static bool is_arena(const struct arena_object *arena, uint64_t pool_bytes)
{
    return arena->address && arena->pools && arena->pools <= MAX_ARENA_POOLS &&
           arena->free_pools <= arena->pools && arena->uncarved % pool_bytes == 0 &&
           arena->uncarved - align_up(arena->address, pool_bytes) <= arena->pools * pool_bytes;
}

static int64_t missing_in_table(const struct python_heap *heap, uint64_t table, uint64_t count)
{
    uint32_t pool_bytes = heap->common.pool_bytes;
    int64_t missing = 0;
    bool is_table = false;

    for (uint64_t i = 0; i < count && !space_is_exhausted(heap->space); i++) {
        struct arena_object arena = read_arena(heap, table + i * heap->common.arena_bytes);

        if (!arena.address)
            continue;
        if (!is_arena(&arena, pool_bytes))
            return 0;
        int64_t unlisted = 0;

        for (uint64_t pool = align_up(arena.address, pool_bytes); pool < arena.uncarved;
             pool += pool_bytes) {
            if (!ranges_contain(heap->scan->covered, pool))
                unlisted++;
            else
                is_table |= (uint32_t)space_word(heap->space, pool + heap->layout.pool_arena) == i;
        }
        missing += pool_bytes * MIN(unlisted, arena.pools - arena.free_pools);
    }
    return is_table ? missing : 0;
}

/* Each interpreter with an allocator of its own has a table, which only its size gives away. */
int64_t python_arenas_missing(const struct python_heap *heap)
{
    int64_t missing = 0;

    FOR_EACH_BLOCK (block, heap->graph) {
        if (block.is_pool || block.size < LEAST_ARENAS * heap->common.arena_bytes)
            continue;
        uint64_t count = 1ULL << (g_bit_storage(block.size / heap->common.arena_bytes) - 1);
        uint64_t slack = block.size - count * heap->common.arena_bytes;

        if (slack <= (block.size < 16 * PAGE_BYTES ? 24 : PAGE_BYTES))
            missing += missing_in_table(heap, block.range.start, count);
    }
    return missing;
}
