#include "allocator/jemalloc/rtree.h"

#define RECORD_ALIGNMENT 64
#define COMPACT_ADDRESS_BITS 48 /* up to which a leaf's entry has its flags in the same word */
#define MAX_BITS_FOR_TWO_LEVELS 36
#define DECIDING_LEAD 4

/* Both are fixed when jemalloc is built; the address bits by the processor that builds it. */
static const unsigned address_bits[] = {48, 57}, page_bits[] = {12, 14, 16};

static struct rtree shape_tree(struct space *space, unsigned address, unsigned page)
{
    unsigned key = address - page, levels = key <= MAX_BITS_FOR_TWO_LEVELS ? 2 : 3;
    struct rtree tree = {space,  0,         page,
                         levels, {address}, address <= COMPACT_ADDRESS_BITS ? 8 : 16};

    /* The lower levels get the bits that are left over. */
    for (unsigned i = 0; i < levels; i++)
        tree.shifts[i + 1] = tree.shifts[i] - (key + i) / levels;
    return tree;
}

static bool is_leaf(const struct rtree *tree, unsigned level)
{
    return level + 1 == tree->levels;
}

static uint64_t entry_bytes(const struct rtree *tree, unsigned level)
{
    return is_leaf(tree, level) ? tree->leaf_entry_bytes : 8;
}

static uint64_t entry_count(const struct rtree *tree, unsigned level)
{
    return 1ULL << (tree->shifts[level] - tree->shifts[level + 1]);
}

static uint64_t index_of(const struct rtree *tree, unsigned level, uint64_t address)
{
    return address >> tree->shifts[level + 1] & (entry_count(tree, level) - 1);
}

static uint64_t child_at(const struct rtree *tree, unsigned level, uint64_t node, uint64_t index)
{
    return space_word(tree->space, node + index * entry_bytes(tree, level)) &
           ((1ULL << COMPACT_ADDRESS_BITS) - RECORD_ALIGNMENT);
}

/* Moves `index` on to the node's first entry that has a child, and returns the child; or 0. */
static uint64_t next_child(const struct rtree *tree, unsigned level, uint64_t node, uint64_t *index)
{
    uint64_t bytes = entry_bytes(tree, level), end = node + entry_count(tree, level) * bytes;

    for (uint64_t at = node + *index * bytes;
         (at = space_next_resident(tree->space, (struct range){at, end})) < end &&
         !space_is_exhausted(tree->space);
         at += bytes) {
        uint64_t child = child_at(tree, level, node, *index = (at - node) / bytes);

        if (child)
            return child;
    }
    return 0;
}

uint64_t rtree_record(const struct rtree *tree, uint64_t address)
{
    uint64_t node = address >> tree->shifts[0] ? 0 : tree->root;

    for (unsigned level = 0; level < tree->levels && node; level++)
        node = child_at(tree, level, node, index_of(tree, level, address));
    return node;
}

static uint64_t next_under(const struct rtree *tree, unsigned level, uint64_t node, uint64_t from)
{
    uint64_t first = from >> tree->shifts[level] << tree->shifts[level], child;

    for (uint64_t index = index_of(tree, level, from);
         (child = next_child(tree, level, node, &index)); index++) {
        uint64_t page = MAX(from, first + (index << tree->shifts[level + 1]));

        if (is_leaf(tree, level) || (page = next_under(tree, level + 1, child, page)) != RTREE_END)
            return page;
    }
    return RTREE_END;
}

uint64_t rtree_next(const struct rtree *tree, uint64_t page)
{
    return page >> tree->shifts[0] ? RTREE_END : next_under(tree, 0, tree->root, page);
}

/* ---- Recognising a tree by its records, which point back to their entries ---- */

/* The first or last page of the record's extent, if that belongs at `index` of a leaf; or 0. */
static uint64_t page_pointing_back(const struct rtree *tree, uint64_t record, uint64_t index)
{
    struct extent_head head;

    space_read(tree->space, record, &head, sizeof(head));

    struct range pages = extent_pages(tree, &head);
    uint64_t last = pages.end - rtree_page(tree);

    if (pages.start >= pages.end || pages.end >> tree->shifts[0])
        return 0;
    if (index_of(tree, tree->levels - 1, pages.start) == index)
        return pages.start;
    return index_of(tree, tree->levels - 1, last) == index ? last : 0;
}

/* A page that the leaf stands for, or 0 if it is no leaf. Some entries may be caught mid-change. */
static uint64_t page_of_leaf(const struct rtree *tree, uint64_t leaf)
{
    uint64_t found = 0, previous = 0, record;
    int lead = 0;

    for (uint64_t index = 0;
         ABS(lead) < DECIDING_LEAD && (record = next_child(tree, tree->levels - 1, leaf, &index));
         index++) {
        uint64_t page = page_pointing_back(tree, record, index);

        /* The inner pages of a slab repeat its record. */
        lead += record == previous && found ? 0 : page ? 1 : -1;
        found = page ? page : found;
        previous = record;
    }
    return lead > 0 ? found : 0;
}

/* Likewise for a child of the root. */
static uint64_t page_of_child(const struct rtree *tree, const GArray *base_blocks, uint64_t child)
{
    uint64_t leaf, index = 0;

    if (is_leaf(tree, 1))
        return page_of_leaf(tree, child);
    for (; (leaf = next_child(tree, 1, child, &index)) && ranges_contain(base_blocks, leaf);
         index++) {
        uint64_t page = page_of_leaf(tree, leaf);

        if (page)
            return index_of(tree, 1, page) == index ? page : 0;
    }
    return 0;
}

bool rtree_recognise(struct space *space, const GArray *base_blocks, struct range data,
                     uint64_t slot, struct rtree *tree)
{
    for (size_t a = 0; a < G_N_ELEMENTS(address_bits); a++) {
        for (size_t p = 0; p < G_N_ELEMENTS(page_bits); p++) {
            *tree = shape_tree(space, address_bits[a], page_bits[p]);

            uint64_t page = page_of_child(tree, base_blocks, space_word(space, slot));

            tree->root = slot - 8 * index_of(tree, 0, page);
            if (page && tree->root >= data.start &&
                tree->root + 8 * entry_count(tree, 0) <= data.end)
                return true;
        }
    }
    return false;
}
