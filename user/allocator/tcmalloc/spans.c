/*
 * The page map has each span's record at its first and last page, and at all pages of a span of
 * small blocks. Its other entries are stale.
 */
#include "allocator/free_blocks.h"
#include "allocator/tcmalloc/state.h"
#include "processor.h"

#define MAX_LEAVES 4096
#define EARLY_BLOCKS 65536 /* of the smallest class, among which the allocator's own is sought */

static uint64_t page_limit(const struct copy *copy)
{
    return 1ULL << (ADDRESS_BITS - copy->page_bits);
}

uint64_t spans_look_up(const struct copy *copy, uint64_t address)
{
    uint64_t page = address >> copy->page_bits, root_index = page >> copy->leaf_bits;
    uint64_t leaf =
        page < page_limit(copy) ? space_word(copy->space, copy->root.start + 8 * root_index) : 0;

    return leaf ? space_word(copy->space, leaf + 8 * (page - (root_index << copy->leaf_bits))) : 0;
}

static struct range range_of(const struct copy *copy, const struct span *span)
{
    return (struct range){span->first_page << copy->page_bits, (span->first_page + span->pages)
                                                                   << copy->page_bits};
}

static struct slab slab_of(const struct copy *copy, const struct span *span, uint64_t *free)
{
    uint64_t size = copy->classes.size[span->size_class];

    return (struct slab){span->first_page << copy->page_bits, size,
                         (span->pages << copy->page_bits) / size, free};
}

/* Also true of a record that is no longer used, whose first word has become a link. */
static bool read_record(const struct copy *copy, uint64_t record, struct span *span)
{
    return record % 8 == 0 && space_read(copy->space, record, span, sizeof(*span)) && span->pages &&
           span->pages < page_limit(copy) && span->size_class < copy->class_count &&
           span->location <= SPAN_RETURNED;
}

static bool is_span_of(const struct copy *copy, uint64_t record, const struct span *span,
                       uint64_t page)
{
    if (span->first_page > page || page - span->first_page >= span->pages ||
        spans_look_up(copy, range_of(copy, span).start) != record ||
        spans_look_up(copy, range_of(copy, span).end - 1) != record)
        return false;
    if (!span->size_class)
        return !span->handed_out;
    return span->pages == copy->classes.pages[span->size_class] &&
           span->handed_out <= slab_of(copy, span, NULL).count;
}

struct range spans_block_at(const struct copy *copy, uint64_t address)
{
    uint64_t record = spans_look_up(copy, address);
    struct span span;

    if (!record || !read_record(copy, record, &span) || span.location != SPAN_IN_USE ||
        !is_span_of(copy, record, &span, address >> copy->page_bits))
        return (struct range){0};
    struct range all = range_of(copy, &span);
    uint64_t size = span.size_class ? copy->classes.size[span.size_class] : all.end - all.start;

    return (address - all.start) % size || address + size > all.end
               ? (struct range){0}
               : (struct range){address, address + size};
}

/* ---- The walk ---- */

struct walk {
    const struct copy *copy;
    const GArray *cached;
    GArray *records;
    struct heap_sink *sink;
    uint64_t leaves[MAX_LEAVES], leaf_count; /* the last is being read */
    uint64_t leaf_page;                      /* of its first entry */
    uint64_t last_record;
    uint64_t done;  /* the end of the last span */
    uint64_t found; /* the bytes of all spans so far */
    uint32_t smallest_seen;
    uint64_t free[SLAB_WORDS(UINT16_MAX)];
};

static bool mark_listed(struct space *space, const struct span *span, struct slab *slab)
{
    uint32_t marked = 0;

    memset(slab->free, 0, 8 * SLAB_WORDS(slab->count));
    if (!slab_mark_list(slab, space, span->free_list))
        return false;
    for (size_t i = 0; i < SLAB_WORDS(slab->count); i++)
        marked += __builtin_popcountll(slab->free[i]);
    return marked + span->handed_out == slab->count;
}

static void note_if_own(void *data, struct range block, uint16_t gap G_GNUC_UNUSED)
{
    struct walk *walk = data;

    walk->smallest_seen++;
    if (layout_is_dropped_extension(walk->copy, block.start))
        walk->sink->usage.own_block = block.start;
}

/* Returns false if the span's free list is at odds with its count. */
static bool add_small_blocks(struct walk *walk, const struct span *span)
{
    struct slab slab = slab_of(walk->copy, span, walk->free);

    /* Such a span is being filled or given up, and its list is not whole. */
    if (!span->handed_out)
        return true;
    if (!mark_listed(walk->copy->space, span, &slab))
        return false;
    slab_mark_cached(&slab, walk->cached);
    sink_add_slab(walk->sink, &slab);
    if (span->size_class == 1 && walk->smallest_seen < EARLY_BLOCKS)
        slab_visit_blocks(&slab, note_if_own, walk);
    return true;
}

static bool is_lazily_freed(const struct space *space, const struct span *span, uint64_t start)
{
    const struct vma *mapping =
        span->location == SPAN_RETURNED ? space_mapping_at(space, start) : NULL;

    return mapping && mapping->lazily_freed;
}

static bool add_span(struct walk *walk, const struct span *span)
{
    struct heap_sink *sink = walk->sink;
    struct range range = range_of(walk->copy, span);

    /* A free span may have joined its neighbours since we passed them. */
    if (span->location != SPAN_IN_USE)
        range.start = MAX(range.start, walk->done);
    else if (range.start < walk->done || (span->size_class && !add_small_blocks(walk, span)))
        return false;
    else if (!span->size_class)
        sink_add_block(sink, range, 0);
    if (span->location == SPAN_FREE) {
        sink->usage.trimmable += space_resident_in(sink->space, range);
        sink->usage.trim_call = "MallocExtension::instance()->ReleaseFreeMemory()";
    }
    if (is_lazily_freed(sink->space, span, range.start))
        ranges_add(sink->covered, range);
    else
        sink_cover(sink, range);
    walk->found += range.end - range.start;
    walk->done = range.end;
    return true;
}

/* Records fill their pages. Those that no entry names any longer lie among the others. */
static void add_record(struct walk *walk, uint64_t record)
{
    struct range pages = {record - record % PAGE_BYTES,
                          align_up(record + sizeof(struct span), PAGE_BYTES)};
    struct range last = g_array_index(walk->records, struct range, walk->records->len - 1);

    if (pages.start < last.start || pages.end > last.end)
        ranges_add(walk->records, pages);
}

/* A span that makes no sense stays uncovered, so that what its blocks point to is no leak. */
static void add_entry(struct walk *walk, uint64_t page, uint64_t record)
{
    const struct copy *copy = walk->copy;
    uint64_t address = page << copy->page_bits;
    struct span span;

    for (int i = 0; i < TRIES && record; i++) {
        if (read_record(copy, record, &span)) {
            add_record(walk, record);
            if (address < walk->done ||
                (is_span_of(copy, record, &span, page) && add_span(walk, &span)))
                return;
        }
        /* Only where the last span ended must another begin. */
        if (address != walk->done)
            return;
        space_drop_cache(copy->space);
        record = spans_look_up(copy, address);
    }
}

static void walk_leaf(void *data, uint64_t address, const uint64_t *words, size_t count)
{
    struct walk *walk = data;
    uint64_t page = walk->leaf_page + (address - walk->leaves[walk->leaf_count - 1]) / 8;

    for (size_t i = 0; i < count; walk->last_record = words[i++])
        if (words[i] && words[i] != walk->last_record)
            add_entry(walk, page + i, words[i]);
}

/* No two leaves overlap, so a damaged root cannot make us read any memory twice. */
static bool is_new_leaf(const struct walk *walk, struct range leaf)
{
    const struct vma *mapping = space_mapping_at(walk->copy->space, leaf.start);
    uint64_t size = leaf.end - leaf.start;

    if (!mapping || !mapping->is_anonymous || leaf.start % 8 || walk->leaf_count == MAX_LEAVES ||
        (leaf.start < walk->copy->file.end && leaf.end > walk->copy->file.start))
        return false;
    for (size_t i = 0; i < walk->leaf_count; i++)
        if (leaf.start < walk->leaves[i] + size && leaf.end > walk->leaves[i])
            return false;
    return true;
}

static void walk_root(void *data, uint64_t address, const uint64_t *words, size_t count)
{
    struct walk *walk = data;
    const struct copy *copy = walk->copy;

    for (size_t i = 0; i < count; i++) {
        struct range leaf = {words[i], words[i] + (8ULL << copy->leaf_bits)};

        if (!leaf.start || !is_new_leaf(walk, leaf))
            continue;
        walk->leaves[walk->leaf_count++] = leaf.start;
        walk->leaf_page = ((address - copy->root.start) / 8 + i) << copy->leaf_bits;
        ranges_add(walk->records, leaf);
        space_visit(copy->space, leaf, walk_leaf, walk);
    }
}

void spans_walk(const struct copy *copy, const GArray *cached, GArray *records,
                struct heap_sink *sink)
{
    struct walk walk = {copy, cached, records, .sink = sink};
    struct range root = {copy->root.start,
                         copy->root.start + 8 * (page_limit(copy) >> copy->leaf_bits)};
    /* The heap never shrinks. */
    uint64_t system_bytes = space_word(copy->space, copy->system_bytes);
    uint64_t expected = MIN(system_bytes, 1ULL << ADDRESS_BITS);

    space_visit(copy->space, root, walk_root, &walk);
    sink->usage.missing += (int64_t)(expected - MIN(walk.found, expected));
}
