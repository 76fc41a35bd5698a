/* glibc's malloc. Its heap is found by its shape, as distributions strip its symbols. */
#include "allocator/allocator.h"
#include "allocator/glibc/arenas.h"
#include "allocator/glibc/chunks.h"
#include "allocator/glibc/heap.h"
#include "profile/profile.h"

static void release(void *heap)
{
    struct walk *walk = heap;

    g_array_unref(walk->mains);
    g_array_unref(walk->others);
    g_hash_table_unref(walk->keys);
    g_hash_table_unref(walk->fast_chunks);
    g_free(walk);
}

static void *find(struct space *space, const GArray *files)
{
    struct walk *walk =
        NEW(struct walk, space, .mains = ARRAY_OF(struct main_arena), .others = ARRAY_OF(uint64_t),
            .keys = g_hash_table_new(NULL, NULL), .fast_chunks = g_hash_table_new(NULL, NULL));

    arenas_find(walk, files);
    if (!walk->mains->len)
        g_clear_pointer(&walk, release);
    return walk;
}

static void walk_heap(void *heap, struct heap_sink *sink)
{
    struct walk *walk = heap;

    walk->sink = sink;
    sink->usage.trim_call = "malloc_trim(0)";
    glibc_walk(walk);
    /* The state outlives the walk, and there may be millions of fast chunks. */
    g_hash_table_remove_all(walk->fast_chunks);
    walk->sink = NULL;
}

static struct range block_at(void *heap, uint64_t address)
{
    return chunks_block_at(((struct walk *)heap)->space, address);
}

/* Its prefixed names are aliases of the standard ones, and in musl they name other functions. */
static void find_no_more(const struct allocator *self G_GNUC_UNUSED,
                         struct function_finder *finder G_GNUC_UNUSED)
{
}

const struct allocator glibc_allocator = {
    .name = "glibc's malloc",
    .marks = {"gnu_get_libc_version", "_int_malloc"},
    .is_default = true,
    .trait = TRAIT_GLIBC,
    .prefixes = {"__libc_"},
    .find_functions = find_no_more,
    .wrapper_prefix = "GI_|libc_",
    .walker =
        &(const struct heap_walker){
            .find = find, .walk = walk_heap, .block_at = block_at, .release = release},
};
