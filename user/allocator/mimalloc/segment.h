/* Version 2 keeps its pages in aligned segments, whose headers have a record for each slice. */
#pragma once

#include "allocator/mimalloc/page.h"

#define LEAST_SEGMENT_BYTES (32ULL << 20)
#define SEGMENT_LAYOUTS 5

struct segment_layout {
    uint64_t alignment;
    /* Offsets in mi_segment_t. The count of header slices and the kind follow `slice_count`. */
    uint16_t used, cookie, slice_count, entries, records;
    const struct page_layout *page;
    bool collects_slices; /* mi_collect() gives back the free slices of a segment in use */
    /* From a page's first slice to its first block; NULL if the page's record has the address. */
    uint64_t (*start_offset)(uint64_t block_size);
};

struct segment {
    const struct segment_layout *layout;
    struct range range;
    uint64_t cookie, used, header_slices, entries;
    bool is_huge;
};

extern const struct segment_layout segment_layouts[SEGMENT_LAYOUTS];

/* False unless the header is sound in that layout. */
bool segment_read(struct space *space, const struct segment_layout *layout, uint64_t start,
                  struct segment *segment);
/* Adds the sound pages to `pages`, and returns the number of faults. */
unsigned segment_read_pages(struct space *space, const struct segment *segment, GArray *pages);
bool segment_page_at(struct space *space, const struct segment *segment, uint64_t address,
                     struct page *page);
