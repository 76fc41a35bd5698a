#include "allocator/mimalloc/page_map.h"

#define TRIES 4
#define LEAF_ENTRIES 8192ULL
#define LEAF_REACH (LEAF_ENTRIES * SLICE_BYTES)
#define LEAST_ROOT_BYTES (8 * ((1ULL << 39) / LEAF_REACH))
#define MAX_ROOT_BYTES (8 * ((1ULL << 48) / LEAF_REACH))
#define MAX_LEAVES 16384 /* enough for 8 TiB */
#define SAMPLE_PAGES 64
#define MAX_MAPS 64

#define PAGE_START 48

/* mi_memid_t: where a page's memory is from. */
#define ORIGIN_BASE 0 /* the arena, or the mapping */
#define ORIGIN_FIRST_SLICE 8
#define ORIGIN_SLICES 12
#define ORIGIN_KIND 16
#define FROM_SYSTEM 4
#define FROM_ARENA 7

struct record_layout {
    struct page_layout page;
    uint8_t origin;
    bool has_relative_start; /* in words from the record, and in 32 bits */
};

static const struct record_layout layouts[] = {
    {{120, 18, 20, 16, 8, 24, 32, 40, 8, 0, 0}, 96, false}, /* from 3.0 */
    {{112, 18, 20, 16, 8, 24, 32, 40, 8, 0, 0}, 88, true},  /* from 3.4 */
};

/* Empty unless the origin is one that a page can have. */
static struct range slices_of(const struct page *page, const uint8_t *origin)
{
    uint64_t base = field_at(origin, ORIGIN_BASE, 8), kind = field_at(origin, ORIGIN_KIND, 4);
    uint64_t first = base + field_at(origin, ORIGIN_FIRST_SLICE, 4) * SLICE_BYTES;

    if (kind == FROM_ARENA && base % SLICE_BYTES == 0)
        return (struct range){first, first + field_at(origin, ORIGIN_SLICES, 4) * SLICE_BYTES};
    if (kind != FROM_SYSTEM || !base || base > page->record || page->record % SLICE_BYTES)
        return (struct range){0};
    return (struct range){page->record,
                          align_up(page->start + page->reserved * page->block_size, PAGE_BYTES)};
}

/* Whether a sound page with this record has the slice. */
static bool read_page(struct space *space, const struct record_layout *layout, uint64_t record,
                      uint64_t slice, struct page *page)
{
    uint8_t bytes[MAX_RECORD_BYTES];

    space_read(space, record, bytes, layout->page.bytes);
    *page = (struct page){&layout->page,
                          record,
                          .start = layout->has_relative_start
                                       ? record + 8 * field_at(bytes, PAGE_START, 4)
                                       : field_at(bytes, PAGE_START, 8),
                          .block_size = field_at(bytes, layout->page.block_size, 8),
                          .reserved = field_at(bytes, layout->page.reserved, 2),
                          .used = field_at(bytes, layout->page.used, 2)};
    page->slices = slices_of(page, bytes + layout->origin);
    return slice >= page->slices.start && slice < page->slices.end && page_is_sound(page, bytes);
}

static uint64_t record_at(struct space *space, const struct page_map *map, uint64_t address)
{
    uint64_t entry = map->root.start + 8 * (address / LEAF_REACH);
    uint64_t leaf = entry < map->root.end ? space_word(space, entry) : 0;

    return leaf ? space_word(space, leaf + 8 * (address % LEAF_REACH / SLICE_BYTES)) : 0;
}

bool page_map_page_at(struct space *space, const struct page_map *map, uint64_t address,
                      struct page *page)
{
    uint64_t record = record_at(space, map, address);

    return record && read_page(space, map->layout, record, address, page);
}

/* ---- The entries, by address ---- */

/* Returns the address from which to go on. */
typedef uint64_t entry_visitor(void *data, uint64_t slice, uint64_t record);

struct traversal {
    struct space *space;
    const struct page_map *map;
    entry_visitor *visit;
    void *data;
    GArray *records; /* gets the leaves' ranges; or NULL */
    uint64_t leaf, first_slice, next;
    unsigned leaves;
};

static void visit_leaf_words(void *data, uint64_t address, const uint64_t *words, size_t count)
{
    struct traversal *traversal = data;
    uint64_t slice = traversal->first_slice + (address - traversal->leaf) / 8 * SLICE_BYTES;

    for (size_t i = 0; i < count; i++, slice += SLICE_BYTES)
        if (words[i] && slice >= traversal->next)
            traversal->next = traversal->visit(traversal->data, slice, words[i]);
}

static void visit_root_words(void *data, uint64_t address, const uint64_t *words, size_t count)
{
    struct traversal *traversal = data;

    for (size_t i = 0; i < count && traversal->next != UINT64_MAX; i++) {
        if (!words[i] || words[i] % PAGE_BYTES || words[i] >> ADDRESS_BITS ||
            ++traversal->leaves > MAX_LEAVES)
            continue;
        struct range leaf = {words[i], words[i] + 8 * LEAF_ENTRIES};

        /* In 3.0, the leaf for the lowest addresses is cut short. */
        if (leaf.start == traversal->map->root.end && space_word(traversal->space, leaf.start))
            leaf.end = leaf.start + PAGE_BYTES;
        traversal->leaf = leaf.start;
        traversal->first_slice = ((address - traversal->map->root.start) / 8 + i) * LEAF_REACH;
        space_visit(traversal->space, leaf, visit_leaf_words, traversal);
        if (traversal->records)
            ranges_add(traversal->records, leaf);
    }
}

static void traverse(struct traversal traversal)
{
    /* The entry for the null pointer may have a page that is none. */
    traversal.next = SLICE_BYTES;
    space_visit(traversal.space, traversal.map->root, visit_root_words, &traversal);
}

/* ---- Finding ---- */

struct sample {
    struct space *space;
    uint64_t last_record;
    unsigned pages, sound[G_N_ELEMENTS(layouts)];
};

static uint64_t sample_entry(void *data, uint64_t slice, uint64_t record)
{
    struct sample *sample = data;
    struct page page;

    if (record == sample->last_record)
        return slice;
    sample->last_record = record;
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++)
        sample->sound[i] += read_page(sample->space, &layouts[i], record, slice, &page);
    return ++sample->pages < SAMPLE_PAGES ? slice : UINT64_MAX;
}

/* Damage may spoil a few pages, but no layout will do that most fail. */
static void choose_layout(struct space *space, struct page_map *map)
{
    struct sample sample = {.space = space};

    traverse((struct traversal){space, map, sample_entry, .data = &sample});
    map->has_pages = sample.pages > 0;
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++)
        if (2 * sample.sound[i] > sample.pages)
            map->layout = &layouts[i];
}

struct search {
    struct space *space;
    const struct copy *copy;
    GArray *maps;
};

/* The root's first entry points to the root's end, where the first leaf is. */
static void try_root(void *data, uint64_t address G_GNUC_UNUSED, uint64_t root)
{
    struct search *search = data;
    struct page_map map = {search->copy, {root, space_word(search->space, root)}, NULL, true};
    uint64_t size = map.root.end - root;

    if (root % PAGE_BYTES || size < LEAST_ROOT_BYTES || size > MAX_ROOT_BYTES ||
        size & (size - 1) || search->maps->len == MAX_MAPS)
        return;
    FOR_EACH (const struct page_map, known, search->maps)
        if (known->root.start == root)
            return;
    for (int i = 0; i < TRIES && map.has_pages && !map.layout; i++) {
        space_drop_cache(search->space);
        choose_layout(search->space, &map);
    }
    g_array_append_val(search->maps, map);
}

void page_maps_find(struct space *space, const struct copy *copy, GArray *maps)
{
    copy_visit_pointers(space, copy, try_root, &(struct search){space, copy, maps});
}

/* ---- Listing ---- */

struct walk {
    struct space *space;
    const struct page_map *map;
    struct page_listing *listing;
    struct page last;    /* that was sound */
    uint64_t unknown;    /* where the slices begin that unsound pages may have; or 0 */
    uint64_t bad_record; /* the last that stayed unsound */
};

/* A huge page has entries for its first slices only, so an unsound one may reach to the next. */
static void end_unknown(struct walk *walk, uint64_t end)
{
    if (walk->unknown)
        ranges_add(walk->listing->unknown, (struct range){walk->unknown, end});
    walk->unknown = 0;
}

static uint64_t list_entry(void *data, uint64_t slice, uint64_t record)
{
    struct walk *walk = data;
    struct page page;

    /* A page with a great alignment has an entry too many. */
    if (record == walk->last.record)
        return slice;
    for (int i = 0; i < TRIES && record && record != walk->bad_record; i++) {
        if (read_page(walk->space, walk->map->layout, record, slice, &page)) {
            /* A page that overlaps the last is newer than this walk. */
            if (page.slices.start < walk->last.slices.end)
                return slice;
            end_unknown(walk, page.slices.start);
            g_array_append_val(walk->listing->pages, page);
            ranges_add(walk->listing->owned, page.slices);
            walk->last = page;
            return page.slices.end;
        }
        space_drop_cache(walk->space);
        record = record_at(walk->space, walk->map, slice);
    }
    /* 3.0.1 leaves the entries of a page that it unmaps. */
    if (record && space_mapping_at(walk->space, slice)) {
        walk->bad_record = record;
        walk->unknown = walk->unknown ? walk->unknown : slice;
        walk->listing->missing += SLICE_BYTES;
    }
    return slice;
}

void page_map_list_pages(struct space *space, const struct page_map *map,
                         struct page_listing *listing)
{
    struct walk walk = {space, map, .listing = listing};

    ranges_add(listing->kept, map->root);
    traverse((struct traversal){space, map, list_entry, &walk, .records = listing->kept});
    end_unknown(&walk, 1ULL << ADDRESS_BITS);
}
