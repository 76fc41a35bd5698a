/* Where the heap is that a runtime's collector manages. */
#pragma once

#include "profile/collected_heap.h"
#include "target/memory/files.h"

struct collected_search {
    struct space *space;
    const GArray *files;   /* struct loaded_file */
    const GArray *covered; /* the set of ranges that are known to be something else */
    bool has_unwalked_allocator;
    GArray *found; /* a set of ranges */
};

/* Adds the heap's ranges to `found`. NULL if the process has no such heap. */
const struct collected_heap *collected_find(struct collected_search *search);
