/* glibc's heap, found by its shape, as distributions strip its symbols. */
#pragma once

#include "snapshot/files.h"

#define CHUNK_OVERHEAD 8 /* between one block and the next */

struct glibc_heap {
    bool is_found;
    int64_t resident_in_use, resident_free;
    int64_t skipped; /* bytes in which no chunk could be made out */
};

typedef void block_visitor(void *data, struct range block);

/* Visits the blocks in use. Adds all that it has accounted for to `covered`, a set of ranges. */
struct glibc_heap glibc_walk(struct space *space, const GArray *files, GArray *covered,
                             block_visitor *visit, void *data);
