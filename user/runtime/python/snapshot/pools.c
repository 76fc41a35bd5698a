#include "runtime/python/snapshot/pools.h"

#define SIZE_CLASSES (MAX_SMALL_SIZE / SIZE_STEP)
#define TRIES 3

struct pool_header {
    uint64_t free_list;
    uint32_t in_use, size_class, next_offset, last_offset;
};

static struct pool_header header_in(const struct python_heap *heap, const uint8_t *bytes)
{
    return (struct pool_header){
        .free_list = COPIED(uint64_t, bytes, heap->common.pool_free_block),
        .in_use = COPIED(uint32_t, bytes, heap->layout.pool_in_use),
        .size_class = COPIED(uint32_t, bytes, heap->common.pool_size_class),
        .next_offset = COPIED(uint32_t, bytes, heap->layout.pool_next_offset),
        .last_offset = COPIED(uint32_t, bytes, heap->common.pool_last_offset),
    };
}

static uint32_t block_size(const struct pool_header *header)
{
    return SIZE_STEP * (header->size_class + 1);
}

static uint32_t capacity(const struct python_heap *heap, const struct pool_header *header)
{
    return (heap->common.pool_bytes - heap->common.pool_header) / block_size(header);
}

static bool is_pool(const struct python_heap *heap, const struct pool_header *header)
{
    return header->size_class < SIZE_CLASSES &&
           header->last_offset == heap->common.pool_bytes - block_size(header) &&
           header->next_offset >= heap->common.pool_header &&
           header->next_offset <= heap->common.pool_bytes &&
           (header->next_offset - heap->common.pool_header) % block_size(header) == 0 &&
           header->in_use <= capacity(heap, header);
}

static void add_if_pool(const struct python_heap *heap, uint64_t address)
{
    struct runtime_heap *scan = heap->scan;
    uint8_t bytes[UINT8_MAX];

    if (!space_read(heap->space, address, bytes, heap->common.pool_header))
        return;
    struct pool_header header = header_in(heap, bytes);

    if (!is_pool(heap, &header))
        return;
    struct range whole = {address, address + heap->common.pool_bytes};

    ranges_add(scan->covered, whole);
    if (header.in_use)
        graph_add(scan->graph,
                  (struct series){address + heap->common.pool_header, block_size(&header),
                                  capacity(heap, &header), .is_pool = true},
                  KIND_BUFFER, 0);
}

void pools_list(const struct python_heap *heap)
{
    FOR_EACH (const struct vma, mapping, space_mappings(heap->space)) {
        struct range rest = mapping->range;

        if (!mapping->is_anonymous || !mapping->is_writable || !mapping->resident)
            continue;
        while ((rest.start = space_next_aligned(heap->space, rest, heap->common.pool_bytes)) <
               rest.end) {
            add_if_pool(heap, rest.start);
            rest.start += heap->common.pool_bytes;
        }
    }
}

/* Returns whether the list of free blocks agrees with the count of those in use. */
static bool find_free_blocks(const struct python_heap *heap, const struct series *blocks,
                             struct pool *pool)
{
    struct pool_header header = header_in(heap, pool->bytes);

    /* An empty pool may have been given to another size meanwhile, or given back. */
    bool is_same = is_pool(heap, &header) && block_size(&header) == blocks->size;
    uint32_t used = is_same ? (header.next_offset - heap->common.pool_header) / blocks->size : 0;

    for (uint32_t i = 0; i < blocks->count; i++)
        pool->is_free[i] = i >= used;
    for (uint64_t block = header.free_list; is_same && block; used--) {
        uint64_t into = block - blocks->start, index = into / blocks->size;

        if (into % blocks->size || index >= blocks->count || pool->is_free[index])
            return false;
        pool->is_free[index] = true;
        memcpy(&block, pool->bytes + heap->common.pool_header + into, sizeof(block));
    }
    return is_same ? used == header.in_use : header.size_class < SIZE_CLASSES;
}

bool pool_read(const struct python_heap *heap, const struct series *blocks, struct pool *pool)
{
    for (int i = 0; i < TRIES; i++) {
        space_read(heap->space, blocks->start - heap->common.pool_header, pool->bytes,
                   heap->common.pool_bytes);
        if (find_free_blocks(heap, blocks, pool))
            return true;
        space_drop_cache(heap->space);
    }
    return false;
}
