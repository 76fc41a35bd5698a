#include "allocator/mimalloc/segments.h"

#define TRIES 8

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

    for (size_t i = 0; i < SEGMENT_LAYOUTS && start >= search->end; i++) {
        if (segment_read(search->space, &segment_layouts[i], start, &segment) &&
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
            segment_read(space, layout, *start, &segment) && segment.cookie == segments->cookie
                ? segment_read_pages(space, &segment, pages)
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

    for (size_t i = 0; i < SEGMENT_LAYOUTS; i++) {
        struct score score = score_layout(space, segments, &segment_layouts[i]);

        if (score.faults && score.faults >= score.sound)
            continue;
        if (score.sound > best.sound) {
            chosen = &segment_layouts[i];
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

/* A page links to the next and the previous of its queue, which may be in other segments. */
static void check_neighbours(struct space *space, const struct segments *segments,
                             const struct page *page, struct page_listing *listing)
{
    uint64_t links[2];

    space_read(space, page->record + page->layout->heap + 8, links, sizeof(links));
    for (size_t i = 0; i < G_N_ELEMENTS(links); i++) {
        uint64_t start = links[i] - links[i] % segments->layout->alignment;
        const uint64_t *found = last_starting_by(segments->starts, start);

        if (start && start >> ADDRESS_BITS == 0 && (!found || *found != start))
            ranges_add(listing->unfound, (struct range){start, start + LEAST_SEGMENT_BYTES});
    }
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
        if (!segment_read(space, segments->layout, start, &segment) ||
            segment.cookie != segments->cookie)
            return;
        faults = segment_read_pages(space, &segment, g_array_set_size(pages, 0));
    }
    uint64_t first = start + segment.header_slices * SLICE_BYTES;

    if (faults)
        give_up_on_rest(space, (struct range){first, segment.range.end}, pages, listing);
    /* Other segments may have taken over the later parts of a huge one that was freed. */
    if (!segment.used)
        segment.range.end = MIN(segment.range.end, start + segments->layout->alignment);
    else
        ranges_add(
            listing->kept,
            (struct range){start, segments->layout->collects_slices ? first : segment.range.end});
    FOR_EACH (const struct page, page, pages)
        check_neighbours(space, segments, page, listing);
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
    uint64_t start = address - address % segments->layout->alignment;
    struct segment segment;

    return segment_read(space, segments->layout, start, &segment) &&
           segment.cookie == segments->cookie && segment_page_at(space, &segment, address, page);
}
