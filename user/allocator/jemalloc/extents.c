#include "allocator/jemalloc/extents.h"

#include "allocator/free_blocks.h"

#define IS_SLAB (1 << 12)
#define IS_DUMPABLE_5_2 (1 << 14) /* always */
#define CLASS_BITS 8
#define BITMAP_OFFSET 64

enum state {
    STATE_ACTIVE,
    STATE_DIRTY
};

/* In a record's first word, the size class and the count of free blocks follow the state. */
static const struct {
    unsigned state_shift, state_bits;
} fields[RELEASE_COUNT] = {[RELEASE_5_2] = {16, 2}, [RELEASE_5_3] = {17, 3}};

static unsigned take_bits(uint64_t *word, unsigned count)
{
    unsigned value = *word & ((1U << count) - 1);

    *word >>= count;
    return value;
}

static bool read_slab(const struct copy *copy, uint64_t record, unsigned class, int64_t free_count,
                      struct extent *extent)
{
    uint64_t size = copy->sizes[class], count = (extent->pages.end - extent->pages.start) / size;

    if (class >= copy->small_classes || !count || count > rtree_page(&copy->tree) / 8 ||
        !space_read(copy->tree.space, record + BITMAP_OFFSET, extent->bitmap,
                    8 * SLAB_WORDS(count)))
        return false;
    for (size_t i = 0; i < SLAB_WORDS(count); i++)
        free_count -= __builtin_popcountll(extent->bitmap[i]);
    extent->use = EXTENT_SLAB;
    extent->blocks = (struct slab){extent->pages.start, size, count, extent->bitmap};
    extent->doubtful_bytes = MIN(ABS(free_count), (int64_t)count) * (int64_t)size;
    return true;
}

/*
 * A page of padding lets a large block start at a random cache line. From 5.3.1 on, the block may
 * be smaller than its class, and then only such a start shows the padding. One that jemalloc's own
 * profiler has sampled may be of a small class.
 */
static bool read_large(const struct copy *copy, uint64_t start, unsigned class,
                       struct extent *extent)
{
    uint64_t page = rtree_page(&copy->tree), bytes = extent->pages.end - extent->pages.start;
    uint64_t size = copy->sizes[class];

    if (class < copy->small_classes ? bytes > copy->sizes[copy->small_classes] + page
                                    : bytes <= copy->sizes[class - 1] || bytes > size + page)
        return false;
    if (bytes > size || start % page)
        size = MIN(size, bytes - page);
    extent->use = EXTENT_LARGE;
    extent->bitmap[0] = 0;
    extent->blocks = (struct slab){start, size, 1, extent->bitmap};
    return size && start % 8 == 0;
}

/* The tree must lead to the record from both ends of the extent. */
static bool is_registered(const struct rtree *tree, uint64_t record, struct range pages)
{
    return pages.start && pages.start < pages.end && rtree_record(tree, pages.start) == record &&
           rtree_record(tree, pages.end - 1) == record;
}

bool extent_read(const struct copy *copy, uint64_t address, struct extent *extent)
{
    const struct rtree *tree = &copy->tree;
    uint64_t record = rtree_record(tree, address);
    struct extent_head head;

    if (!record || !space_read(tree->space, record, &head, sizeof(head)))
        return false;
    uint64_t bits = head.bits >> fields[copy->release].state_shift;
    unsigned state = take_bits(&bits, fields[copy->release].state_bits);
    unsigned class = take_bits(&bits, CLASS_BITS);

    extent->pages = extent_pages(tree, &head);
    extent->blocks = (struct slab){0};
    extent->doubtful_bytes = 0;
    if (address < extent->pages.start || address >= extent->pages.end ||
        !is_registered(tree, record, extent->pages))
        return false;
    if (class == copy->classes) {
        extent->use = state == STATE_DIRTY ? EXTENT_DIRTY : EXTENT_FREE;
        return true;
    }
    if (class > copy->classes || state != STATE_ACTIVE ||
        (copy->release == RELEASE_5_2 && !(head.bits & IS_DUMPABLE_5_2)))
        return false;
    /* The count has room for a page of the smallest blocks. */
    return head.bits & IS_SLAB
               ? read_slab(copy, record, class, take_bits(&bits, tree->page_bits - 2), extent)
               : read_large(copy, head.address, class, extent);
}

struct range extent_block_at(const struct copy *copy, uint64_t address)
{
    struct extent extent;

    return extent_read(copy, address, &extent) && extent.blocks.count &&
                   slab_mark_free(&extent.blocks, address)
               ? (struct range){address, address + extent.blocks.size}
               : (struct range){0};
}
