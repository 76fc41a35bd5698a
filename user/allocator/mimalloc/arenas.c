#include "allocator/mimalloc/arenas.h"

#include "allocator/free_blocks.h"
#include "allocator/mimalloc/segment.h"

#define MAX_ARENAS 1024
#define RECORD_WORDS 32
#define MAX_SEGMENTS (1 << 18)
#define MAX_SLICES (1 << 24)
#define LEAST_BITMAPS 48
#define LEAST_BITMAPS_BYTES (LEAST_BITMAPS * 192ULL)

struct search {
    struct space *space;
    struct page_listing *listing;
    const GArray *segments; /* a set of ranges */
};

/* ---- Version 2 ---- */

/* The record ends with its bitmaps. That of parts in use is first, and it points to the second. */
static uint64_t find_bitmap(uint64_t record, const uint64_t *words, size_t from, uint64_t length)
{
    for (size_t i = from; i < RECORD_WORDS; i++) {
        uint64_t bitmap = words[i] - 8 * length;

        if (bitmap > record + 8 * i && bitmap <= record + 8 * RECORD_WORDS)
            return bitmap;
    }
    return 0;
}

/* From `at` on, the record has the start, the count of segments and the words in a bitmap. */
static void try_segment_arena(struct search *search, uint64_t record, const uint64_t *words,
                              size_t at)
{
    uint64_t start = words[at], count = words[at + 1], length = words[at + 2];
    uint64_t bitmap = find_bitmap(record, words, at + 3, length);

    if ((uint32_t)words[0] - 1 >= MAX_ARENAS || !start || start % LEAST_SEGMENT_BYTES ||
        start >> ADDRESS_BITS || count - 1 >= MAX_SEGMENTS || length != SLAB_WORDS(count) ||
        !bitmap)
        return;
    for (uint64_t i = 0; i < count && !space_is_exhausted(search->space); i++) {
        bool is_taken = space_word(search->space, bitmap + i / 64 * 8) >> i % 64 & 1;
        uint64_t part = start + i * LEAST_SEGMENT_BYTES;

        /* A huge segment's last part is the allocator's also beyond the segment's end. */
        ranges_add(is_taken && !ranges_contain(search->segments, part) ? search->listing->unfound
                                                                       : search->listing->owned,
                   (struct range){part, part + LEAST_SEGMENT_BYTES});
    }
}

/* ---- Version 3 ---- */

#define SUBPROCESS_WORD 3

struct slice_arena_layout {
    size_t table;       /* the offset of mi_subproc_t's arenas, which follow their count */
    size_t slices_word; /* the count of the arena's own slices follows */
};

/* An arena begins with its record, which leads back to the table that `variable` is in. */
static void try_slice_arena(struct search *search, uint64_t variable, uint64_t start,
                            const uint64_t *words, struct slice_arena_layout layout)
{
    uint64_t table = words[SUBPROCESS_WORD] + layout.table, index = (variable - table) / 8;
    uint64_t slices = words[layout.slices_word], own = words[layout.slices_word + 1];

    if (start % SLICE_BYTES || index >= MAX_ARENAS || !own || own >= slices || slices > MAX_SLICES)
        return;
    uint64_t count = space_word(search->space, table - 8);

    if (index >= count || count > MAX_ARENAS)
        return;
    ranges_add(search->listing->owned, (struct range){start, start + slices * SLICE_BYTES});
    ranges_add(search->listing->kept, (struct range){start, start + own * SLICE_BYTES});
}

static void try_arena(void *data, uint64_t variable, uint64_t record)
{
    struct search *search = data;
    uint64_t words[RECORD_WORDS];

    space_read(search->space, record, words, sizeof(words));
    try_segment_arena(search, record, words, 1); /* 2.0.9 */
    try_segment_arena(search, record, words, 4); /* from 2.1.2 */
    try_slice_arena(search, variable, record, words, (struct slice_arena_layout){8, 4});
    try_slice_arena(search, variable, record, words, (struct slice_arena_layout){32, 5}); /* 3.2 */
}

void arenas_list(struct space *space, const struct copy *copy, struct page_listing *listing)
{
    g_autoptr(GArray) segments = g_array_copy(listing->owned);

    ranges_sort(segments);
    copy_visit_pointers(space, copy, try_arena, &(struct search){space, listing, segments});
}

/*
 * From 3.2, each further heap has a block of bitmaps for each arena, mi_arena_pages_t. That block
 * begins with pointers to its bitmaps, which follow the pointers at equal distances.
 */
static bool holds_bitmaps(struct space *space, struct range block)
{
    uint64_t pointers[LEAST_BITMAPS];

    space_read(space, block.start, pointers, sizeof(pointers));

    uint64_t first = pointers[0], step = pointers[1] - first;

    if (first % 64 || first - block.start - sizeof(pointers) > 256 || !step || step % 64 ||
        step > (block.end - first) / LEAST_BITMAPS)
        return false;
    /* A bitmap begins with the number of its chunks of 64 bytes, and its header has two more. */
    for (size_t i = 0; i < LEAST_BITMAPS; i++)
        if (pointers[i] != first + i * step || space_word(space, pointers[i]) != step / 64 - 2)
            return false;
    return true;
}

void arenas_mark_bitmaps(struct space *space, struct slab *slab)
{
    for (uint32_t i = 0; slab->size >= LEAST_BITMAPS_BYTES && i < slab->count; i++)
        if (!slab_is_free(slab, i) && holds_bitmaps(space, slab_block(slab, i)))
            slab_mark_free(slab, slab_block(slab, i).start);
}
