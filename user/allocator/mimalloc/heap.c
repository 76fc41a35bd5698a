#include "allocator/mimalloc/heap.h"

#include "allocator/free_blocks.h"
#include "allocator/heaps.h"
#include "allocator/mimalloc/arenas.h"
#include "allocator/mimalloc/page_map.h"
#include "allocator/mimalloc/segments.h"

#define TRIES 4
#define ROUNDS 61

struct heap {
    struct space *space;
    GArray *copies;
    GArray *maps;      /* struct page_map */
    GArray *segments;  /* struct segments */
    GPtrArray *walked; /* struct copy: the first of each file whose copies are known and in use */
    bool has_unknown_copy;
};

/* ---- Finding ---- */

static void release(void *data)
{
    struct heap *heap = data;

    g_array_unref(heap->copies);
    g_array_unref(heap->maps);
    g_array_unref(heap->segments);
    g_ptr_array_unref(heap->walked);
    g_free(heap);
}

static bool is_first_of_file(const GArray *copies, const struct copy *copy)
{
    return copy == (const struct copy *)copies->data || copy[-1].file != copy->file;
}

static void judge_file(struct heap *heap, const struct copy *first)
{
    int copies = 0, with_pages = 0, known = 0, empty = 0, unknown = 0;

    FOR_EACH (const struct copy, copy, heap->copies) {
        copies += copy->file == first->file;
        with_pages += copy->file == first->file && copy->has_pages;
    }
    FOR_EACH (const struct page_map, map, heap->maps)
        if (map->copy->file == first->file)
            ++*(map->layout ? &known : map->has_pages ? &unknown : &empty);
    FOR_EACH (const struct segments, segments, heap->segments)
        if (segments->copy->file == first->file)
            ++*(segments->layout ? &known : &unknown);
    /*
     * Other data may look like a map, so an unknown one needs a copy that is not explained. A copy
     * with pages that led to neither a map nor segments is of another version too.
     */
    if ((unknown && copies > known) || with_pages > known + empty)
        heap->has_unknown_copy = true;
    else if (known + empty || allocator_is_used_in(&mimalloc_allocator, heap->space, first->file))
        g_ptr_array_add(heap->walked, (void *)first);
}

static void *find(struct space *space, const GArray *files)
{
    g_autoptr(GArray) copies = copies_find(space, files);

    if (!copies->len)
        return NULL;
    struct heap *heap = NEW(struct heap, space, g_array_ref(copies), ARRAY_OF(struct page_map),
                            segments_find(space, copies), g_ptr_array_new(), false);

    FOR_EACH (const struct copy, copy, copies) {
        if (!is_first_of_file(copies, copy))
            continue;
        page_maps_find(space, copy, heap->maps);
        judge_file(heap, copy);
    }
    /* CPython has a copy that it does not use. */
    if (!heap->walked->len && !heap->has_unknown_copy)
        g_clear_pointer(&heap, release);
    return heap;
}

static bool has_unknown_copy(void *heap)
{
    return ((struct heap *)heap)->has_unknown_copy;
}

/* ---- Walking ---- */

struct walk {
    struct heap_sink *sink;
    struct page_listing listing;
    GHashTable *delayed; /* a heap of version 2 -> the sorted blocks whose free is delayed */
    int64_t drained;     /* the most bytes that pages in use have lost since they were listed */
};

/* The first free from another thread in a full page goes to a list of the page's heap. */
static const GArray *delayed_frees(struct walk *walk, const struct page *page)
{
    struct space *space = walk->sink->space;
    uint64_t heap = space_word(space, page->record + page->layout->heap);
    uint64_t list = heap + page->layout->delayed_frees;
    GArray *blocks = g_hash_table_lookup(walk->delayed, GSIZE_TO_POINTER(heap));

    if (blocks)
        return blocks;
    g_hash_table_insert(walk->delayed, GSIZE_TO_POINTER(heap), blocks = ARRAY_OF(uint64_t));
    for (int i = 0; i < TRIES && heap; i++) {
        uint64_t head = space_word(space, list);

        cached_add_list(g_array_set_size(blocks, 0), space, head, 2ULL * walk->listing.pages->len);
        if (head)
            space_drop_cache(space);
        if (space_word(space, list) == head)
            break;
    }
    cached_sort(blocks);
    return blocks;
}

static void add_page(struct walk *walk, const struct page *page)
{
    uint64_t bitmap[SLAB_WORDS(MAX_PAGE_BLOCKS)];
    struct slab slab = {.free = bitmap};
    enum page_state state =
        page_read_blocks(walk->sink->space, page, &slab, &walk->listing.missing);

    if (state == PAGE_DAMAGED) {
        ranges_add(walk->listing.unknown, page->slices);
        walk->listing.missing += (int64_t)(slab.count * slab.size);
    }
    if (state != PAGE_LISTED || !slab.count)
        return;
    if (page->layout->heap)
        slab_mark_cached(&slab, delayed_frees(walk, page));
    int64_t in_use = (int64_t)(slab.count - slab_count_free(&slab));

    if (in_use) {
        ranges_add(walk->listing.kept, page->slices);
        walk->drained += (page->used - in_use) * (int64_t)slab.size;
    }
    if (!page->layout->heap)
        arenas_mark_bitmaps(walk->sink->space, &slab);
    sink_add_slab(walk->sink, &slab);
}

/*
 * Busy threads drain one part of the heap and fill another faster than we read it. A walk by
 * address would meet their blocks twice or never, so each round samples the whole heap.
 */
static void add_pages(struct walk *walk)
{
    const GArray *pages = walk->listing.pages;

    for (guint round = 0; round < ROUNDS; round++)
        for (guint i = round; i < pages->len; i += ROUNDS)
            add_page(walk, &g_array_index(pages, struct page, i));
}

static void list_pages(const struct heap *heap, struct page_listing *listing)
{
    FOR_EACH (const struct page_map, map, heap->maps)
        if (map->layout)
            page_map_list_pages(heap->space, map, listing);
    FOR_EACH (const struct segments, segments, heap->segments)
        if (segments->layout)
            segments_list_pages(heap->space, segments, listing);
    FOR_EACH_POINTER (const struct copy, copy, heap->walked)
        arenas_list(heap->space, copy, listing);
    g_array_append_vals(listing->owned, listing->kept->data, listing->kept->len);
    ranges_sort(listing->owned);
    ranges_sort(listing->unfound);
    FOR_EACH (const struct range, range, listing->unfound)
        listing->missing += space_resident_in(heap->space, *range);
}

static int64_t bytes_in_newer_pages(const struct heap *heap, const GArray *pages)
{
    g_autoptr(GHashTable) sizes = g_hash_table_new(NULL, NULL);
    struct page_listing now = page_listing_new();
    struct heap later = *heap;
    int64_t bytes = 0;

    FOR_EACH (const struct page, page, pages)
        g_hash_table_insert(sizes, GSIZE_TO_POINTER(page->start),
                            GSIZE_TO_POINTER(page->block_size));
    space_refresh(heap->space);
    later.segments = segments_find(heap->space, heap->copies);
    list_pages(&later, &now);
    FOR_EACH (const struct page, page, now.pages)
        if (GPOINTER_TO_SIZE(g_hash_table_lookup(sizes, GSIZE_TO_POINTER(page->start))) !=
            page->block_size)
            bytes += (int64_t)(page->used * page->block_size);
    g_array_unref(later.segments);
    page_listing_release(&now);
    return bytes;
}

/* Blocks in newer pages are only missed as far as they took the place of others. */
static int64_t moved_bytes(const struct heap *heap, const struct walk *walk)
{
    int64_t newer = walk->drained > 0 ? bytes_in_newer_pages(heap, walk->listing.pages) : 0;

    return newer ? MIN(newer, walk->drained) : 0;
}

static void add_trimmable(void *data, struct range range)
{
    struct heap_sink *sink = data;

    sink->usage.trimmable += space_resident_in(sink->space, range);
}

static void cover(void *data, struct range range)
{
    struct walk *walk = data;

    sink_cover(walk->sink, range);
    ranges_visit_gaps(walk->listing.kept, range, add_trimmable, walk->sink);
}

static const char *trim_call(const struct heap *heap)
{
    /* Arrow's copy is out of the program's reach. */
    FOR_EACH_POINTER (const struct copy, copy, heap->walked)
        if (g_str_has_prefix(copy->file->name, "libarrow."))
            return "Arrow's MemoryPool::ReleaseUnused(), or release_unused(),";
    return heap->segments->len ? "mi_collect(true) on each thread" : "mi_collect(true)";
}

static void walk_heap(void *data, struct heap_sink *sink)
{
    const struct heap *heap = data;
    g_autoptr(GHashTable) delayed =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    struct walk walk = {sink, page_listing_new(), delayed, 0};

    list_pages(heap, &walk.listing);
    add_pages(&walk);
    ranges_sort(walk.listing.kept);
    ranges_sort(walk.listing.unknown);
    /* What may have unlisted blocks stays a root, so that what those hold is not called leaked. */
    FOR_EACH (const struct range, range, walk.listing.owned)
        ranges_visit_gaps(walk.listing.unknown, *range, cover, &walk);
    sink->usage.missing += walk.listing.missing + moved_bytes(heap, &walk);
    sink->usage.trim_call = trim_call(heap);
    page_listing_release(&walk.listing);
}

static struct range block_at(void *data, uint64_t address)
{
    const struct heap *heap = data;
    struct page page;

    FOR_EACH (const struct page_map, map, heap->maps)
        if (map->layout && page_map_page_at(heap->space, map, address, &page))
            return page_block_at(heap->space, &page, address);
    FOR_EACH (const struct segments, segments, heap->segments)
        if (segments->layout && segments_page_at(heap->space, segments, address, &page))
            return page_block_at(heap->space, &page, address);
    return (struct range){0};
}

const struct heap_walker mimalloc_walker = {
    .find = find,
    .walk = walk_heap,
    .block_at = block_at,
    .release = release,
    .has_unknown_copy = has_unknown_copy,
};
