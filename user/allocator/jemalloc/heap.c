#include "allocator/jemalloc/heap.h"

#include "allocator/free_blocks.h"
#include "allocator/jemalloc/base.h"
#include "allocator/jemalloc/bins.h"
#include "allocator/jemalloc/caches.h"
#include "allocator/jemalloc/extents.h"

#define TRIES 3
#define MAX_RETRIES 16384 /* in a walk: each empties the space's cache */

struct heap {
    GArray *base_blocks, *copies;
    GArray *leaf_keys; /* the set of their places */
    bool has_unknown_copy;
};

struct walk {
    const struct copy *copy;
    struct heap_sink *sink;
    const struct cached *cached;
    uint64_t done; /* the end of the last extent */
    uint64_t bad_page, bad_record;
    int retries;
};

static void release(void *state)
{
    struct heap *heap = state;

    g_array_unref(heap->base_blocks);
    g_array_unref(heap->copies);
    g_array_unref(heap->leaf_keys);
    g_free(heap);
}

static void *find(struct space *space, const GArray *files)
{
    struct heap *heap = NEW(struct heap, ARRAY_OF(struct range), ARRAY_OF(struct copy),
                            ARRAY_OF(struct range), false);

    g_array_set_clear_func(heap->copies, jemalloc_copy_release);
    base_blocks_find(space, heap->base_blocks);
    ranges_sort(heap->base_blocks);
    if (!heap->base_blocks->len) {
        release(heap);
        return NULL;
    }
    FOR_EACH (struct loaded_file, file, files) {
        guint before = heap->copies->len;

        if (!jemalloc_copies_find(space, heap->base_blocks, file->data, heap->copies) ||
            (heap->copies->len == before && allocator_is_used_in(&jemalloc_allocator, space, file)))
            heap->has_unknown_copy = true;
    }
    heap->has_unknown_copy |= !heap->copies->len;
    return heap;
}

static bool read_settled(struct walk *walk, uint64_t page, struct extent *extent)
{
    for (int i = 1;; i++) {
        bool is_read = extent_read(walk->copy, page, extent);

        if ((is_read && !extent->doubtful_bytes) || i == TRIES || walk->retries++ >= MAX_RETRIES)
            return is_read;
        space_drop_cache(walk->sink->space);
    }
}

/* jemalloc unmaps a region of guarded slabs without clearing its entries, and reuses the record. */
static bool serves_elsewhere(const struct copy *copy, uint64_t record)
{
    uint64_t address = space_word(copy->tree.space, record + offsetof(struct extent_head, address));
    struct extent extent;

    return rtree_record(&copy->tree, address) == record && extent_read(copy, address, &extent);
}

/* Such pages stay uncovered, so what they point to is not called a leak. */
static void count_unreadable(struct walk *walk, uint64_t page)
{
    uint64_t record = rtree_record(&walk->copy->tree, page);

    if (!record || serves_elsewhere(walk->copy, record))
        return;
    walk->sink->usage.missing +=
        (int64_t)(record == walk->bad_record && walk->bad_page >= walk->done
                      ? page - walk->bad_page
                      : rtree_page(&walk->copy->tree));
    walk->bad_page = page;
    walk->bad_record = record;
}

/*
 * After a fork, a new thread may overwrite the record of one that stayed behind. The stacks of that
 * cache are left as other memory, which keeps the blocks in them from looking lost.
 */
static bool holds_stray_cache(const struct walk *walk, const struct extent *extent)
{
    return extent->use == EXTENT_LARGE && extent->blocks.start == extent->pages.start &&
           bins_have_stacks_in(walk->copy, slab_block(&extent->blocks, 0)) &&
           !cached_contains(walk->cached->others, extent->blocks.start);
}

static void add_extent(const struct walk *walk, struct extent *extent)
{
    struct heap_sink *sink = walk->sink;
    struct range pages = {MAX(extent->pages.start, walk->done), extent->pages.end};

    if (holds_stray_cache(walk, extent))
        return;
    sink_cover(sink, pages);
    if (extent->use == EXTENT_DIRTY)
        sink->usage.trimmable += space_resident_in(sink->space, pages);
    /* One that begins in pages that we have passed is newer than the walk. */
    if (!extent->blocks.count || extent->pages.start < walk->done)
        return;
    sink->usage.missing += extent->doubtful_bytes;
    jemalloc_cached_mark(walk->cached, &extent->blocks);
    sink_add_slab(sink, &extent->blocks);
}

static void walk_copy(struct walk *walk)
{
    const struct rtree *tree = &walk->copy->tree;
    struct extent extent;

    for (uint64_t page = 0; (page = rtree_next(tree, page)) != RTREE_END;) {
        if (read_settled(walk, page, &extent)) {
            add_extent(walk, &extent);
            page = walk->done = extent.pages.end;
        } else {
            count_unreadable(walk, page);
            page += rtree_page(tree);
        }
    }
}

static void walk_heap(void *state, struct heap_sink *sink)
{
    struct heap *heap = state;

    /* Arena 4096 stands for all. */
    sink->usage.trim_call = "mallctl(\"arena.4096.purge\", NULL, NULL, NULL, 0)";
    FOR_EACH (const struct range, block, heap->base_blocks)
        sink_cover(sink, *block);
    FOR_EACH (const struct copy, copy, heap->copies) {
        struct cached cached = jemalloc_cached_new(copy);

        jemalloc_caches_read(copy, heap->base_blocks, &cached, heap->leaf_keys);
        cached_sort(cached.others);
        walk_copy(&(struct walk){copy, sink, .cached = &cached});
        jemalloc_cached_release(&cached);
    }
    ranges_sort(heap->leaf_keys);
}

static struct range block_at(void *state, uint64_t address)
{
    struct range block = {0};

    FOR_EACH (const struct copy, copy, ((struct heap *)state)->copies)
        if (!block.end)
            block = extent_block_at(copy, address);
    return block;
}

static bool has_unknown_copy(void *state)
{
    return ((struct heap *)state)->has_unknown_copy;
}

static bool owns_word(void *state, uint64_t address)
{
    return ranges_contain(((struct heap *)state)->leaf_keys, address);
}

const struct heap_walker jemalloc_walker = {.find = find,
                                            .walk = walk_heap,
                                            .block_at = block_at,
                                            .release = release,
                                            .has_unknown_copy = has_unknown_copy,
                                            .owns_word = owns_word};
