#include "allocator/mimalloc/segment.h"

#define MAX_HEADER_BYTES 368
#define SLICE_COUNT 0 /* in a slice's record: of the slices from this one on */
#define SLICE_BACK 4  /* and the bytes back to the record of the first */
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

const struct segment_layout segment_layouts[] = {
    {64 << 20, 312, 320, 328, 360, 368, &page_2_0_5, false, offset_2_0_5},
    {32 << 20, 208, 216, 224, 248, 264, &page_2_0_5, false, offset_2_0_9},
    {32 << 20, 208, 216, 224, 248, 264, &page_2_0_5, false, offset_2_1_0},
    {32 << 20, 208, 216, 224, 248, 264, &page_2_1_4, true, NULL},
    {32 << 20, 216, 224, 248, 272, 288, &page_2_1_4, true, NULL}, /* 2.1.8 */
};

bool segment_read(struct space *space, const struct segment_layout *layout, uint64_t start,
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
                          field_at(bytes, fields->reserved, 2),
                          field_at(bytes, fields->used, 2)};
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

unsigned segment_read_pages(struct space *space, const struct segment *segment, GArray *pages)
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

bool segment_page_at(struct space *space, const struct segment *segment, uint64_t address,
                     struct page *page)
{
    uint64_t index = (address - segment->range.start) / SLICE_BYTES;
    uint32_t back;

    if (index >= segment->entries)
        return false;
    space_read(space, record_of(segment, index) + SLICE_BACK, &back, sizeof(back));
    back /= segment->layout->page->bytes;
    return back <= index && read_slices(space, segment, index - back, page) == SLICES_PAGE;
}
