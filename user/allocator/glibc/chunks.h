/* The chunks of one stretch of an arena's memory, which follow each other. */
#pragma once

#include "allocator/glibc/state.h"

#define ANY_MAIN_ARENA 0

struct segment {
    uint64_t arena;
    uint64_t start;      /* of its memory */
    struct range chunks; /* from the first, to its end or some bound on that */
    bool is_end_known;
};

/* Adds the segment's blocks, up to its top chunk or closing fence. Returns where that ends. */
uint64_t chunks_walk(struct walk *walk, struct segment segment);
/* Whether the segment's first few chunks agree with each other. */
bool chunks_begin(struct walk *walk, struct segment segment);
/* The first place in `segment.chunks` where chunks_begin() holds, or the end of that range. */
uint64_t chunks_find(struct walk *walk, struct segment segment);
/* The block in use that seems to start at `address` right now; empty if there is none. */
struct range chunks_block_at(struct space *space, uint64_t address);
