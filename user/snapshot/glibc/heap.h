/* glibc's heap, found by its shape, as distributions strip its symbols. */
#pragma once

#include "snapshot/files.h"

#define CHUNK_OVERHEAD 8 /* between one block and the next */

struct glibc_heap {
    bool is_found;
    int64_t resident_in_use, resident_free;
    int64_t trimmable; /* the part of resident_free that malloc_trim() would give back */
    int64_t missing;   /* bytes that glibc's own accounts have, in which no chunk was made out */
};

typedef void block_visitor(void *data, struct range block);

/*
 * Visits the blocks in use. Adds all that it has accounted for to `covered`, a set of ranges. May
 * refresh the space.
 */
struct glibc_heap glibc_walk(struct space *space, const GArray *files, GArray *covered,
                             block_visitor *visit, void *data);
/* The block in use that seems to start at `address` right now; empty if there is none. */
struct range glibc_block_at(struct space *space, uint64_t address);
