/*
 * How an allocator's heap is read from outside. The heap is untrusted and may change meanwhile; the
 * space's budget bounds every walk.
 */
#pragma once

#include "target/memory/files.h"
#include "target/memory/ranges.h"

/* `gap` is the number of bytes between one block of the allocator's and the next. */
typedef void block_visitor(void *data, struct range block, uint16_t gap);

/* Places for `count` blocks of one size, with no gap between them: a slab, a span or a page. */
struct slab {
    uint64_t start, size;
    uint32_t count;
    uint64_t *free; /* SLAB_WORDS(count) words, with a set bit for each place that is free */
};

#define SLAB_WORDS(count) (((size_t)(count) + 63) / 64)

typedef void slab_visitor(void *data, const struct slab *slab);

static inline bool slab_is_free(const struct slab *slab, uint32_t index)
{
    return slab->free[index / 64] >> index % 64 & 1;
}

static inline struct range slab_block(const struct slab *slab, uint32_t index)
{
    uint64_t start = slab->start + index * slab->size;

    return (struct range){start, start + slab->size};
}

struct heap_usage {
    int64_t missing; /* bytes that the allocator's own accounts have, but that made no sense */
    int64_t missing_mapped; /* of those, in blocks that have a mapping of their own */
    int64_t trimmable;      /* resident free bytes that the program could give back */
    const char *trim_call;  /* by this call; NULL if nothing is trimmable */
    uint64_t own_block; /* one that an allocator made for itself and keeps no pointer to, or 0 */
};

/* What the walkers of one process add their findings to. */
struct heap_sink {
    struct space *space;
    GArray *covered; /* the set of ranges that are accounted for; sorted before each walk */
    block_visitor *visit;
    void *data;
    slab_visitor *visit_slab; /* if NULL, `visit` gets a slab's blocks one by one */
    struct heap_usage usage;
};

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
    /* Optional. Whether the process uses a further copy, whose layout failed the checks. */
    bool (*has_unknown_copy)(void *heap);
    /* Optional. Whether the word at `address`, among the program's roots, is the allocator's. */
    bool (*owns_word)(void *heap, uint64_t address);
};

/* Counts the range as the allocator's, and as free but for the blocks that are added in it. */
void sink_cover(struct heap_sink *sink, struct range range);
/* For a block in use, which has `header` bytes of the allocator's in front of it. */
void sink_add_block(struct heap_sink *sink, struct range block, uint16_t header);
/* For the blocks in use in a slab, which must lie in a range that sink_cover() is given. */
void sink_add_slab(struct heap_sink *sink, const struct slab *slab);
/* Visits the slab's blocks in use. */
void slab_visit_blocks(const struct slab *slab, block_visitor *visit, void *data);

/* Visits each multiple of `unit` that lies in a resident page of anonymous memory. */
void search_aligned(struct space *space, uint64_t unit, void (*visit)(void *data, uint64_t address),
                    void *data);
