/* All the segments of version 2: which copy has them, and in which layout. */
#pragma once

#include "allocator/mimalloc/copies.h"
#include "allocator/mimalloc/segment.h"

/* Those of one copy. */
struct segments {
    const struct copy *copy;
    uint64_t cookie; /* a segment has this XOR its address */
    GArray *starts;
    const struct segment_layout *layout; /* NULL if none passes the checks */
};

/* A new array of struct segments, for those of the copies that have any. */
GArray *segments_find(struct space *space, const GArray *copies);
/* These two need a layout. */
void segments_list_pages(struct space *space, const struct segments *segments,
                         struct page_listing *listing);
bool segments_page_at(struct space *space, const struct segments *segments, uint64_t address,
                      struct page *page);
