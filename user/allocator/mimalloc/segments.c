#include "allocator/mimalloc/segments.h"

#define TRIES 8
#define MAX_HEADER_BYTES 368
#define SLICE_COUNT 0 /* in a slice's record: of the slices from this one on */
#define SLICE_BACK 4  /* and the bytes back to the record of the first */

struct segment_layout {
    uint64_t alignment;
    /* Offsets in mi_segment_t. The count of header slices and the kind follow `slice_count`. */
    uint16_t used, cookie, slice_count, entries, records;
    const struct page_layout *page;
    /* From a page's first slice to its first block; NULL if the page's record has the address. */
    uint64_t (*start_offset)(uint64_t block_size);
};

#define PAGE_START 48

static uint64_t offset_2_0_5(uint64_t block_size)
{
    return block_size <= 1024 ? 128 : 0;
}

static uint64_t offset_2_0_9(uint64_t block_size)
{
    return 3 * offset_2_0_5(block_size);
}

static uint64_t offset_2_1_0(uint64_t block_size)
{
    return block_size <= 64 ? 3 * block_size : block_size <= 512 ? block_size : 0;
}

/* Each is named after the first release that has it. */
static const struct page_layout page_2_0_5 = {80, 10, 12, 24, 16, 32, 40, 28, 4, 48, 2840};
static const struct page_layout page_2_1_4 = {96, 10, 12, 32, 16, 24, 56, 40, 8, 64, 8};

static const struct segment_layout layouts[] = {
    {64 << 20, 312, 320, 328, 360, 368, &page_2_0_5, offset_2_0_5},
    {32 << 20, 208, 216, 224, 248, 264, &page_2_0_5, offset_2_0_9},
    {32 << 20, 208, 216, 224, 248, 264, &page_2_0_5, offset_2_1_0},
    {32 << 20, 208, 216, 224, 248, 264, &page_2_1_4, NULL},
    {32 << 20, 216, 224, 248, 272, 288, &page_2_1_4, NULL}, /* 2.1.8 */
};

struct segment {
    const struct segment_layout *layout;
    struct range range;
    uint64_t cookie, used, header_slices, entries;
    bool is_huge;
};

static bool read_segment(struct space *space, const struct segment_layout *layout, uint64_t start,
                         struct segment *segment)
{
    uint8_t bytes[MAX_HEADER_BYTES];

    space_read(space, start, bytes, layout->records);

    uint64_t slices = field_at(bytes, layout->slice_count, 8);
    uint64_t kind = field_at(bytes, layout->slice_count + 16, 4);
    uint64_t usual = layout->alignment / SLICE_BYTES;

    *segment = (struct segment){layout,
                                {start, start + slices * SLICE_BYTES},
                                start ^ field_at(bytes, layout->cookie, 8),
                                field_at(bytes, layout->used, 8),
                                field_at(bytes, layout->slice_count + 8, 8),
                                field_at(bytes, layout->entries, 8),
                                kind == 1};
    /* A secure build gives up the last slice. */
    return start % layout->alignment == 0 && (kind == 1 || (kind == 0 && slices == usual)) &&
           slices < (1ULL << ADDRESS_BITS) / SLICE_BYTES &&
           MIN(slices, usual) - segment->entries <= 1 && segment->header_slices &&
           segment->header_slices < MIN(slices, usual) && segment->used <= segment->entries;
}

enum slices {
    SLICES_PAGE,
    SLICES_FREE,
    SLICES_UNSOUND,
    SLICES_ENDLESS /* where the next begin is unknown */
};

static uint64_t record_of(const struct segment *segment, uint64_t index)
{
    return segment->range.start + segment->layout->records + index * segment->layout->page->bytes;
}

static enum slices read_slices(struct space *space, const struct segment *segment, uint64_t index,
                               struct page *page)
{
    const struct segment_layout *layout = segment->layout;
    const struct page_layout *fields = layout->page;
    uint8_t bytes[MAX_RECORD_BYTES];

    space_read(space, record_of(segment, index), bytes, fields->bytes);

    uint64_t first = segment->range.start + index * SLICE_BYTES;
    uint64_t size = field_at(bytes, SLICE_COUNT, 4) * SLICE_BYTES;

    *page = (struct page){fields,
                          record_of(segment, index),
                          {first, first + size},
                          field_at(bytes, PAGE_START, 8),
                          field_at(bytes, fields->block_size, fields->block_size_bytes),
                          field_at(bytes, fields->reserved, 2)};
    if (!size || page->slices.end > segment->range.end || field_at(bytes, SLICE_BACK, 4))
        return SLICES_ENDLESS;
    if (!page->block_size)
        return SLICES_FREE;
    if (layout->start_offset && segment->is_huge)
        page->block_size = size;
    if (layout->start_offset)
        page->start = first + layout->start_offset(page->block_size);
    return page_is_sound(page, bytes) &&
                   page->reserved == (page->slices.end - page->start) / page->block_size
               ? SLICES_PAGE
               : SLICES_UNSOUND;
}

/* Adds the sound pages, and returns the number of faults. */
static unsigned read_pages(struct space *space, const struct segment *segment, GArray *pages)
{
    guint before = pages->len;
    unsigned faults = 0;
    struct page page;

    for (uint64_t index = segment->header_slices; segment->used && index < segment->entries;
         index = (page.slices.end - segment->range.start) / SLICE_BYTES) {
        enum slices slices = read_slices(space, segment, index, &page);

        if (slices == SLICES_ENDLESS)
            return faults + 1;
        if (slices == SLICES_PAGE)
            g_array_append_val(pages, page);
        faults += slices == SLICES_UNSOUND;
    }
    return faults ? faults : pages->len - before != segment->used;
}

/* ---- Finding ---- */

struct search {
    struct space *space;
    const GArray *copies;
    GArray *found;
    uint64_t end; /* of the last segment with pages; an old header may lie within a huge block */
};

static void release_segments(void *segments)
{
    g_array_unref(((struct segments *)segments)->starts);
}

static struct segments *owner_of(struct search *search, uint64_t cookie)
{
    FOR_EACH (struct segments, segments, search->found)
        if (segments->cookie == cookie)
            return segments;
    FOR_EACH (const struct copy, copy, search->copies) {
        if (cookie && copy_has_word(search->space, copy, cookie)) {
            g_array_append_vals(search->found,
                                &(struct segments){copy, cookie, ARRAY_OF(uint64_t), NULL}, 1);
            return &g_array_index(search->found, struct segments, search->found->len - 1);
        }
    }
    return NULL;
}

static void try_segment(void *data, uint64_t start)
{
    struct search *search = data;
    struct segments *owner;
    struct segment segment;

    for (size_t i = 0; i < G_N_ELEMENTS(layouts) && start >= search->end; i++) {
        if (read_segment(search->space, &layouts[i], start, &segment) &&
            (owner = owner_of(search, segment.cookie))) {
            g_array_append_val(owner->starts, start);
            search->end = segment.used ? segment.range.end : start + 1;
        }
    }
}

struct score {
    int64_t sound, faults;
    uint64_t starts; /* the sum of the sound pages', which tells two readings apart */
};

static struct score score_layout(struct space *space, const struct segments *segments,
                                 const struct segment_layout *layout)
{
    g_autoptr(GArray) pages = ARRAY_OF(struct page);
    struct score score = {0};
    struct segment segment;

    FOR_EACH (const uint64_t, start, segments->starts)
        score.faults +=
            read_segment(space, layout, *start, &segment) && segment.cookie == segments->cookie
                ? read_pages(space, &segment, pages)
                : 1;
    FOR_EACH (const struct page, page, pages)
        score.starts += page->start;
    score.sound = pages->len;
    return score;
}

/* Damage may spoil a few pages, but no layout will do that most fail, or that another equals. */
static const struct segment_layout *choose_layout(struct space *space,
                                                  const struct segments *segments)
{
    const struct segment_layout *chosen = NULL;
    struct score best = {-1, 0, 0};

    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++) {
        struct score score = score_layout(space, segments, &layouts[i]);

        if (score.faults && score.faults >= score.sound)
            continue;
        if (score.sound > best.sound) {
            chosen = &layouts[i];
            best = score;
        } else if (score.sound == best.sound && score.starts != best.starts) {
            chosen = NULL;
        }
    }
    return chosen;
}

GArray *segments_find(struct space *space, const GArray *copies)
{
    struct search search = {space, copies, ARRAY_OF(struct segments), 0};

    g_array_set_clear_func(search.found, release_segments);
    search_aligned(space, LEAST_SEGMENT_BYTES, try_segment, &search);
    FOR_EACH (struct segments, segments, search.found)
        for (int i = 0; i < TRIES && !(segments->layout = choose_layout(space, segments)); i++)
            space_drop_cache(space);
    return search.found;
}

/* ---- Listing ---- */

struct loss {
    struct space *space;
    struct page_listing *listing;
};

static void add_unknown(void *data, struct range range)
{
    struct loss *loss = data;

    ranges_add(loss->listing->unknown, range);
    loss->listing->missing += space_resident_in(loss->space, range);
}

static void give_up_on_rest(struct space *space, struct range slices, const GArray *pages,
                            struct page_listing *listing)
{
    g_autoptr(GArray) known = ARRAY_OF(struct range);

    FOR_EACH (const struct page, page, pages)
        ranges_add(known, page->slices);
    ranges_visit_gaps(known, slices, add_unknown, &(struct loss){space, listing});
}

static void list_segment(struct space *space, const struct segments *segments, uint64_t start,
                         struct page_listing *listing)
{
    g_autoptr(GArray) pages = ARRAY_OF(struct page);
    struct segment segment;
    unsigned faults = 1;

    for (int i = 0; i < TRIES && faults; i++) {
        if (i)
            space_drop_cache(space);
        /* The segment may have been given back since it was found. */
        if (!read_segment(space, segments->layout, start, &segment) ||
            segment.cookie != segments->cookie)
            return;
        faults = read_pages(space, &segment, g_array_set_size(pages, 0));
    }
    uint64_t first = start + segment.header_slices * SLICE_BYTES;

    if (faults)
        give_up_on_rest(space, (struct range){first, segment.range.end}, pages, listing);
    /* Other segments may have taken over the later parts of a huge one that was freed. */
    if (!segment.used)
        segment.range.end = MIN(segment.range.end, start + segments->layout->alignment);
    /* Before 2.1.4, mi_collect() leaves the free slices of a segment in use alone. */
    if (segment.used)
        ranges_add(listing->kept, segments->layout->page == &page_2_0_5
                                      ? segment.range
                                      : (struct range){start, first});
    ranges_add(listing->owned, segment.range);
    g_array_append_vals(listing->pages, pages->data, pages->len);
}

void segments_list_pages(struct space *space, const struct segments *segments,
                         struct page_listing *listing)
{
    FOR_EACH (const uint64_t, start, segments->starts)
        list_segment(space, segments, *start, listing);
}

bool segments_page_at(struct space *space, const struct segments *segments, uint64_t address,
                      struct page *page)
{
    const struct segment_layout *layout = segments->layout;
    uint64_t into = address % layout->alignment, index = into / SLICE_BYTES;
    struct segment segment;
    uint32_t back;

    if (!read_segment(space, layout, address - into, &segment) ||
        segment.cookie != segments->cookie || index >= segment.entries)
        return false;
    space_read(space, record_of(&segment, index) + SLICE_BACK, &back, sizeof(back));
    back /= layout->page->bytes;
    return back <= index && read_slices(space, &segment, index - back, page) == SLICES_PAGE;
}
