/* One copy of jemalloc in a process, with what its release and its build decide. */
#pragma once

#include "allocator/jemalloc/rtree.h"

#define MAX_CLASSES 256

enum release {
    RELEASE_5_2,
    RELEASE_5_3,
    RELEASE_COUNT
};

struct copy {
    struct rtree tree;
    enum release release;
    struct range data; /* of the file that holds the copy */
    uint64_t sizes_address;
    uint64_t sizes[MAX_CLASSES];
    unsigned classes, small_classes; /* the small ones come from slabs */
    GArray *base_pointers;           /* uint64_t: those words of `data` that point to base blocks */
};

/* Adds to `copies` those in the file's data. Returns false if one there fails the checks. */
bool jemalloc_copies_find(struct space *space, const GArray *base_blocks, struct range data,
                          GArray *copies);
void jemalloc_copy_release(void *copy);
