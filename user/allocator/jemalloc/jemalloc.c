#include "allocator/finder.h"
#include "allocator/walker.h"
#include "profile/profile.h"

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

/* jemalloc's records point to the first block of each slab, and to each large block. */
static void cover_records(struct space *space, GArray *covered)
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

static void find_functions(const struct allocator *self, struct function_finder *finder)
{
    g_autoptr(GPtrArray) prefixes = finder_prefixes(finder, "mallocx");

    find_under_usual_prefixes(self, finder);
    FOR_EACH_POINTER (const char, prefix, prefixes)
        if (!*prefix || g_str_has_suffix(prefix, "_"))
            finder_add(finder, standard_functions, prefix, "", 0);
    /* Redis 8 adds these to its copy, and calls no others. Their own arguments come last. */
    finder_add(finder, standard_functions, "je_", "_with_usize", 0);
    if (!prefixes->len)
        return;
    finder->has_own_heap = finder->found.takes_backtraces = true;
    finder_add_stand_ins(finder, operator_stand_ins, "", false);
}

const struct allocator jemalloc_allocator = {
    .name = "jemalloc",
    .marks = {"mallctl", "je_mallctl", "_rjem_malloc"},
    .pool_marks = {"mallocx", "je_mallocx", "_rjem_mallocx"},
    .library = "libjemalloc",
    .trait = TRAIT_OTHER_MALLOC,
    .prefixes = {"je_", "_rjem_"},
    .find_functions = find_functions,
    .slow_free = "je_free_default",
    .wrapper_prefix = "je_(?:[a-z]+_)?|rjem_",
    .wrappers = "\\w+_[mrx]allocx|je_\\w+_with_usize",
    .walker = &(const struct heap_walker){.cover_records = cover_records},
};
