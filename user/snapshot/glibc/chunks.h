/* The chunks of one stretch of an arena's memory, which follow each other. */
#pragma once

#include "snapshot/glibc/state.h"

#define ANY_MAIN_ARENA 0

struct segment {
    uint64_t arena;
    uint64_t start;      /* of its memory */
    struct range chunks; /* from the first, to its end or some bound on that */
    bool is_end_known;
};

/* Visits its blocks, up to the top chunk or the fence that closes it. Returns where that ends. */
uint64_t chunks_walk(struct walk *walk, struct segment segment);
/* Whether its first few chunks agree with each other. */
bool chunks_begin(struct walk *walk, struct segment segment);
/* The first place in `segment.chunks` where they do, or its end. */
uint64_t chunks_find(struct walk *walk, struct segment segment);

/* These count memory as the allocator's, and then a part of that as in use. */
void chunks_cover(struct walk *walk, struct range range);
void chunks_add_block(struct walk *walk, struct range block);
