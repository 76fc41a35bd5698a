/* The large mappings that mimalloc cuts pages or segments from, and keeps when those are freed. */
#pragma once

#include "allocator/mimalloc/copies.h"
#include "allocator/mimalloc/page.h"

/* Adds the arenas of the copy's file to a listing that has all segments already. */
void arenas_list(struct space *space, const struct copy *copy, struct page_listing *listing);
/* Marks as free the blocks in which version 3 notes a heap's pages: they are not the program's. */
void arenas_mark_bitmaps(struct space *space, struct slab *slab);
