#include "allocator/jemalloc/base.h"

#define BASE_ALIGNMENT (2ULL << 20)
#define NO_ARENA 0xfff

/* The start of base_block_t, which says how much of the block is still unused. */
struct base_block {
    uint64_t size, next, bits, unused_start, unused_size;
};

struct search {
    struct space *space;
    GArray *found;
};

static bool read_header(struct space *space, uint64_t start, struct base_block *block)
{
    return space_read(space, start, block, sizeof(*block)) && block->size &&
           block->size % BASE_ALIGNMENT == 0 && block->size >> 40 == 0 &&
           block->next % BASE_ALIGNMENT == 0 && block->unused_size < block->size &&
           block->unused_start - start <= block->size;
}

static bool adds_up(const struct base_block *block, uint64_t start)
{
    return (block->bits & NO_ARENA) == NO_ARENA &&
           block->unused_start + block->unused_size == start + block->size;
}

static void try_block(void *data, uint64_t start)
{
    struct search *search = data;
    struct base_block block;

    /* The unused part's start and size change one after the other. */
    for (int i = 0; i < 2 && read_header(search->space, start, &block); i++) {
        if (adds_up(&block, start)) {
            ranges_add(search->found, (struct range){start, start + block.size});
            return;
        }
        space_drop_cache(search->space);
    }
}

void base_blocks_find(struct space *space, GArray *set)
{
    search_aligned(space, BASE_ALIGNMENT, try_block, &(struct search){space, set});
}
