/*
 * How an allocator's heap is read from outside. The heap is untrusted and may change meanwhile; the
 * space's budget bounds every walk.
 */
#pragma once

#include "target/memory/files.h"
#include "target/memory/ranges.h"

/* `gap` is the number of bytes between one block of the allocator's and the next. */
typedef void block_visitor(void *data, struct range block, uint16_t gap);

struct heap_usage {
    int64_t resident_in_use, resident_free;
    int64_t missing;   /* bytes that the allocator's own accounts have, but that made no sense */
    int64_t trimmable; /* the part of resident_free that the program could give back */
    const char *trim_call; /* by this call; NULL if nothing is trimmable */
};

/* What the walkers of one process add their findings to. */
struct heap_sink {
    struct space *space;
    GArray *covered; /* the set of ranges that are accounted for; sorted before each walk */
    block_visitor *visit;
    void *data;
    struct heap_usage usage;
};

/* An allocator with no `find` may still have `cover_records`. */
struct heap_walker {
    /*
     * Returns the walker's own state for all copies of the allocator in the process, or NULL unless
     * one passes its checks. Every process is asked: a copy that is stripped, or bundled under a
     * prefix, is known by its shape alone.
     */
    void *(*find)(struct space *space, const GArray *files);
    /* Called once, right after find(). May refresh the space. */
    void (*walk)(void *heap, struct heap_sink *sink);
    /* The block in use that seems to start at `address` right now; empty if there is none. */
    struct range (*block_at)(void *heap, uint64_t address);
    void (*release)(void *heap);

    /* Where no heap was found: adds to `covered` the allocator's records, which point to blocks. */
    void (*cover_records)(struct space *space, GArray *covered);
};

/* Counts the range as the allocator's, and as free but for the blocks that are added in it. */
void sink_cover(struct heap_sink *sink, struct range range);
/* For a block in use, which has `header` bytes of the allocator's in front of it. */
void sink_add_block(struct heap_sink *sink, struct range block, uint16_t header);
