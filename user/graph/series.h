/* Where a graph's blocks are: in under 3 bytes a block, or 5 among holes, and found in a few steps.
 */
#pragma once

#include "binary/elf/binary.h"
#include "graph/bits.h"
#include "processor.h"

#define MIXED_BLOCKS 64
#define MIXED_UNIT 8
#define REGION_BITS 30
#define REGION_COUNT (1 << (ADDRESS_BITS - REGION_BITS))

/* Blocks of any sizes. Offsets are from the series' start, in MIXED_UNITs, and include the gap. */
struct mixed_sizes {
    uint64_t holes; /* a bit for each block that ends before the next one starts */
    /* Where each block starts, where the last ends, and then where those before a hole end. */
    uint16_t offsets[];
};

/* Blocks that follow each other, `gap` bytes apart, and whose nodes do too. */
struct series {
    uint64_t start;
    uint64_t size; /* of each block, unless `mixed` */
    uint32_t count;
    uint32_t first; /* node */
    uint16_t gap;
    bool is_pool;
    struct mixed_sizes *mixed; /* or NULL */
};

struct series_table {
    GArray *all;
    guint sorted;            /* so many are in order, and can be found */
    struct region **regions; /* by address >> REGION_BITS, where `has_region` says so */
    GPtrArray *owned;        /* the regions */
    GArray *by_node;         /* each series' first node, and then its index; made when needed */
    struct {
        struct range range;
        guint index;
    } hit;        /* the series of the last long search, with the addresses that lead to it */
    guint recent; /* the series that series_block_of() last found */

    uint8_t has_region[REGION_COUNT / 8]; /* small enough to stay in the cache */

    /* Blocks that are about to become a series. */
    struct series waiting;
    struct range ranges[MIXED_BLOCKS];
};

struct series_table *series_table_new(void);
void series_table_free(struct series_table *table);
/* For blocks of one size. They are in `all` after the next series_sort(). */
void series_add(struct series_table *table, const struct series *blocks);
void series_sort(struct series_table *table);
/* The last step of series_sort(). */
void series_index(struct series_table *table);

static inline struct series *series_at(const struct series_table *table, guint index)
{
    return &g_array_index(table->all, struct series, index);
}

/* Turns down most words that are no pointers. `address` has no more than ADDRESS_BITS. */
static inline bool series_may_hold(const struct series_table *table, uint64_t address)
{
    return bits_have(table->has_region, address >> REGION_BITS);
}

/* For an address that passes series_may_hold(). Returns whether a block holds it. */
bool series_find(struct series_table *table, uint64_t address, uint32_t *node, struct range *block);
/* Speeds up series_find() for these addresses, by letting their misses in the cache overlap. */
void series_prefetch(const struct series_table *table, const uint64_t *addresses, size_t count);
/* The block of a node that was added before the last series_sort(). */
struct range series_block_of(struct series_table *table, uint32_t node);

static inline struct range block_in(const struct series *series, uint32_t index)
{
    const struct mixed_sizes *mixed = series->mixed;

    if (!mixed) {
        uint64_t start = series->start + index * (series->size + series->gap);

        return (struct range){start, start + series->size};
    }
    uint32_t end = mixed->holes >> index & 1
                       ? series->count + __builtin_popcountll(mixed->holes << (63 - index))
                       : index + 1;

    return (struct range){series->start + (uint64_t)mixed->offsets[index] * MIXED_UNIT,
                          series->start + (uint64_t)mixed->offsets[end] * MIXED_UNIT - series->gap};
}

/* With the gap after its last block. */
static inline uint64_t series_end(const struct series *series)
{
    return block_in(series, series->count - 1).end + series->gap;
}
