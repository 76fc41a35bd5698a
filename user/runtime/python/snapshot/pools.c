#include "runtime/python/snapshot/pools.h"

#define SIZE_CLASSES 32
#define TRIES 3

struct pool_header {
    uint32_t in_use, padding;
    uint64_t free_list, next, previous;
    uint32_t arena, size_class, next_offset, last_offset;
};

static uint32_t block_size(const struct pool_header *header)
{
    return 16 * (header->size_class + 1);
}

static uint32_t capacity(const struct pool_header *header)
{
    return (POOL_BYTES - POOL_HEADER) / block_size(header);
}

static bool is_pool(const struct pool_header *header)
{
    return header->size_class < SIZE_CLASSES &&
           header->last_offset == POOL_BYTES - block_size(header) &&
           header->next_offset >= POOL_HEADER && header->next_offset <= POOL_BYTES &&
           (header->next_offset - POOL_HEADER) % block_size(header) == 0 &&
           header->in_use <= capacity(header);
}

static void add_pool(struct runtime_heap *scan, uint64_t address, const struct pool_header *header)
{
    struct range whole = {address, address + POOL_BYTES};
    int64_t resident = space_resident_in(scan->space, whole);
    int64_t in_use = MIN((int64_t)header->in_use * block_size(header), resident);

    ranges_add(scan->covered, whole);
    scan->resident_in_use += in_use;
    scan->resident_free += resident - in_use;
    if (header->in_use)
        graph_add(scan->graph,
                  (struct series){address + POOL_HEADER, block_size(header), capacity(header),
                                  .is_pool = true},
                  KIND_BUFFER, 0);
}

void pools_list(struct runtime_heap *scan)
{
    FOR_EACH (const struct vma, mapping, space_mappings(scan->space)) {
        struct range rest = mapping->range;
        struct pool_header header;

        if (!mapping->is_anonymous || !mapping->is_writable || !mapping->resident)
            continue;
        while ((rest.start = space_next_aligned(scan->space, rest, POOL_BYTES)) < rest.end) {
            if (space_read(scan->space, rest.start, &header, sizeof(header)) && is_pool(&header))
                add_pool(scan, rest.start, &header);
            rest.start += POOL_BYTES;
        }
    }
}

/* Returns whether the list of free blocks agrees with the count of those in use. */
static bool find_free_blocks(const struct series *blocks, struct pool *pool)
{
    struct pool_header header;

    memcpy(&header, pool->bytes, sizeof(header));

    /* An empty pool may have been given to another size meanwhile, or given back. */
    bool is_same = is_pool(&header) && block_size(&header) == blocks->size;
    uint32_t used = is_same ? (header.next_offset - POOL_HEADER) / blocks->size : 0;

    for (uint32_t i = 0; i < blocks->count; i++)
        pool->is_free[i] = i >= used;
    for (uint64_t block = header.free_list; is_same && block; used--) {
        uint64_t into = block - blocks->start, index = into / blocks->size;

        if (into % blocks->size || index >= blocks->count || pool->is_free[index])
            return false;
        pool->is_free[index] = true;
        memcpy(&block, pool->bytes + POOL_HEADER + into, sizeof(block));
    }
    return is_same ? used == header.in_use : header.size_class < SIZE_CLASSES;
}

bool pool_read(struct space *space, const struct series *blocks, struct pool *pool)
{
    for (int i = 0; i < TRIES; i++) {
        space_read(space, blocks->start - POOL_HEADER, pool->bytes, POOL_BYTES);
        if (find_free_blocks(blocks, pool))
            return true;
        space_drop_cache(space);
    }
    return false;
}
