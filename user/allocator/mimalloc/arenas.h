/* The large mappings that mimalloc cuts pages or segments from, and keeps when those are freed. */
#pragma once

#include "allocator/mimalloc/copies.h"
#include "allocator/mimalloc/page.h"

/*
 * Adds the arenas of the copy's file to the listing. Adds to `taken`, a set of ranges, the parts
 * that version 2 says are segments.
 */
void arenas_list(struct space *space, const struct copy *copy, struct page_listing *listing,
                 GArray *taken);
