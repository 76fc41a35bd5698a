/* Where a process's blocks were, kept after its scan to tell which a forked child has inherited. */
#pragma once

#include "graph/graph.h"

#define LIST_BYTES_PER_BLOCK 3 /* if neighbours differ; a run of like blocks takes no more */

GByteArray *block_list_of(const struct graph *graph);

/* Blocks of one size, each `step` bytes after the start of the one before. */
struct block_run {
    uint64_t step, size, count;
};

/* Begins with only `list`. */
struct block_cursor {
    const GByteArray *list;
    guint offset;
    uint64_t start;       /* of the current block */
    struct block_run run; /* that block's; it counts those to come */
};

/* Whether a block had just these bounds. To be asked in the order of addresses. */
bool block_list_has(struct block_cursor *cursor, struct range block);
