#include "snapshot/jemalloc.h"

#include "snapshot/ranges.h"

#define BASE_ALIGNMENT (2ULL << 20)

/* The start of jemalloc 5's base_block_t, which says how much of the block is still unused. */
struct base_block {
    uint64_t size, next, bits, unused_start, unused_size;
};

static bool is_base_block(const struct base_block *block, uint64_t start)
{
    return block->size && block->size % BASE_ALIGNMENT == 0 && block->size >> 40 == 0 &&
           block->next % BASE_ALIGNMENT == 0 && block->unused_size < block->size &&
           block->unused_start + block->unused_size == start + block->size;
}

void jemalloc_cover_records(struct space *space, GArray *covered)
{
    FOR_EACH (const struct vma, mapping, space_mappings(space)) {
        struct range rest = mapping->range;
        struct base_block block;

        while (mapping->is_anonymous && mapping->resident &&
               (rest.start = space_next_aligned(space, rest, BASE_ALIGNMENT)) < rest.end) {
            if (space_read(space, rest.start, &block, sizeof(block)) &&
                is_base_block(&block, rest.start))
                ranges_add(covered, (struct range){rest.start, rest.start + block.size});
            rest.start += BASE_ALIGNMENT;
        }
    }
}
