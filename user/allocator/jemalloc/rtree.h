/*
 * The radix tree that leads from a page to the record of its extent. It has each extent's first and
 * last page, and all pages of a slab.
 */
#pragma once

#include "allocator/walker.h"

#define RTREE_END UINT64_MAX

struct rtree {
    struct space *space;
    uint64_t root;
    unsigned page_bits; /* jemalloc's pages may be larger than the kernel's */
    unsigned levels;
    unsigned shifts[4]; /* level N goes by the bits of an address from shifts[N + 1] to shifts[N] */
    unsigned leaf_entry_bytes;
};

/* How an extent's record begins, in every release. */
struct extent_head {
    uint64_t bits, address, size;
};

static inline uint64_t rtree_page(const struct rtree *tree)
{
    return 1ULL << tree->page_bits;
}

/* The bytes of address space that one leaf stands for. */
static inline uint64_t rtree_leaf_span(const struct rtree *tree)
{
    return 1ULL << tree->shifts[tree->levels - 1];
}

static inline struct range extent_pages(const struct rtree *tree, const struct extent_head *head)
{
    uint64_t start = head->address & -rtree_page(tree);

    return (struct range){start, start + (head->size & -rtree_page(tree))};
}

/* Whether the word at `slot` is an entry of a tree's root, which must lie within `data`. */
bool rtree_recognise(struct space *space, const GArray *base_blocks, struct range data,
                     uint64_t slot, struct rtree *tree);
/* The address of the record for the page that holds `address`, or 0. */
uint64_t rtree_record(const struct rtree *tree, uint64_t address);
/* The first page from `page` on that has a record, or RTREE_END. */
uint64_t rtree_next(const struct rtree *tree, uint64_t page);
