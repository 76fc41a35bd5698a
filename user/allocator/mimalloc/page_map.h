/* Version 3 has a map of two levels from each slice of the address space to its page's record. */
#pragma once

#include "allocator/mimalloc/copies.h"
#include "allocator/mimalloc/page.h"

struct page_map {
    const struct copy *copy;
    struct range root;
    const struct record_layout *layout; /* NULL if none passes the checks */
    bool has_pages;
};

/* Adds to `maps`, an array of struct page_map, those that the copy's file points to. */
void page_maps_find(struct space *space, const struct copy *copy, GArray *maps);
/* These two need a layout. */
void page_map_list_pages(struct space *space, const struct page_map *map,
                         struct page_listing *listing);
bool page_map_page_at(struct space *space, const struct page_map *map, uint64_t address,
                      struct page *page);
