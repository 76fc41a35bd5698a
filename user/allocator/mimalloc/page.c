#include "allocator/mimalloc/page.h"

#include "allocator/free_blocks.h"

#define TRIES 24
#define THREAD_FREE_FLAGS 3ULL
#define FEW_BLOCKS 64

/* The part of a record that changes. `used` includes the blocks that other threads have freed. */
struct counts {
    uint64_t capacity, used;
    uint64_t free, local_free, thread_free;
};

static struct counts counts_in(const struct page_layout *layout, const uint8_t *bytes)
{
    return (struct counts){field_at(bytes, layout->capacity, 2), field_at(bytes, layout->used, 2),
                           field_at(bytes, layout->free, 8), field_at(bytes, layout->local_free, 8),
                           field_at(bytes, layout->thread_free, 8) & ~THREAD_FREE_FLAGS};
}

static bool is_block(const struct page *page, uint64_t address, uint64_t count)
{
    uint64_t into = address - page->start;

    return into % page->block_size == 0 && into / page->block_size < count;
}

bool page_is_sound(const struct page *page, const uint8_t *bytes)
{
    struct counts counts = counts_in(page->layout, bytes);

    return page->block_size >= 8 && page->block_size % 8 == 0 && page->reserved &&
           page->start % 8 == 0 && page->start >= page->slices.start &&
           page->start < page->slices.end && page->slices.end <= 1ULL << ADDRESS_BITS &&
           page->reserved <= (page->slices.end - page->start) / page->block_size &&
           counts.capacity <= page->reserved && counts.used <= page->reserved &&
           (!counts.free || is_block(page, counts.free, page->reserved)) &&
           (!counts.local_free || is_block(page, counts.local_free, page->reserved));
}

/* False if the page has been given back, or has become one for another size. */
static bool read_counts(struct space *space, const struct page *page, struct counts *counts)
{
    const struct page_layout *layout = page->layout;
    uint8_t bytes[MAX_RECORD_BYTES];

    space_read(space, page->record, bytes, layout->bytes);
    *counts = counts_in(layout, bytes);

    uint64_t size = field_at(bytes, layout->block_size, layout->block_size_bytes);

    /* A size of 32 bits stops short of a huge block's. */
    return field_at(bytes, layout->reserved, 2) == page->reserved &&
           counts->capacity <= page->reserved &&
           (size == page->block_size ||
            (size && layout->block_size_bytes < 8 && page->reserved == 1));
}

static uint64_t count_free(const struct slab *slab)
{
    uint64_t count = 0;

    for (size_t i = 0; i < SLAB_WORDS(slab->count); i++)
        count += __builtin_popcountll(slab->free[i]);
    return count;
}

static void clear_slab(struct slab *slab, const struct page *page, uint32_t count)
{
    *slab = (struct slab){page->start, page->block_size, count, slab->free};
    memset(slab->free, 0, 8 * SLAB_WORDS(page->reserved));
}

/* Returns whether the lists are whole, and as long as the record says. */
static bool mark_lists(struct space *space, struct slab *slab, const struct counts *counts)
{
    return slab_mark_list(slab, space, counts->free) &&
           slab_mark_list(slab, space, counts->local_free) &&
           count_free(slab) + counts->used == counts->capacity &&
           slab_mark_list(slab, space, counts->thread_free);
}

/*
 * Adds what is left of a list that has changed since its head was read. One that is too long has
 * led through a block that is in use again, and on along the program's own pointers.
 */
static void add_remains(struct space *space, const struct page *page, struct slab *seen,
                        uint64_t head, uint64_t most)
{
    uint64_t bitmap[SLAB_WORDS(MAX_PAGE_BLOCKS)];
    struct slab list = {.free = bitmap};

    clear_slab(&list, page, seen->count);
    slab_mark_list(&list, space, head);
    if (count_free(&list) <= most)
        for (size_t i = 0; i < SLAB_WORDS(seen->count); i++)
            seen->free[i] |= bitmap[i];
}

/*
 * A thread may go round the lists of its current page faster than they can be read. The blocks that
 * stay are then those which are on no list in any of several readings.
 */
static enum page_state read_restless(struct space *space, const struct page *page,
                                     struct slab *slab, int64_t *missing)
{
    uint64_t bitmap[SLAB_WORDS(MAX_PAGE_BLOCKS)];
    struct slab seen = {.free = bitmap};
    struct counts now = {0}, before;
    int unchanged = 0;

    clear_slab(&seen, page, 0);
    for (int i = 0; i < TRIES && !space_is_exhausted(space); i++) {
        before = now;
        space_drop_cache(space);
        if (!read_counts(space, page, &now))
            return PAGE_GONE;
        clear_slab(slab, page, now.capacity);
        if (mark_lists(space, slab, &now))
            return PAGE_LISTED;
        unchanged += memcmp(&now, &before, sizeof(now)) == 0;
        seen.count = MAX(seen.count, now.capacity);
        add_remains(space, page, &seen, now.free, now.capacity - MIN(now.used, now.capacity));
        add_remains(space, page, &seen, now.local_free, now.capacity - MIN(now.used, now.capacity));
        add_remains(space, page, &seen, now.thread_free, now.used);
    }
    /* A thread that is stopped inside malloc or free has one block between list and count. */
    uint64_t unlisted = seen.count - count_free(&seen);
    uint64_t doubtful = unlisted - MIN(unlisted, now.used);

    if (unchanged == TRIES - 1 && doubtful > 1)
        return PAGE_DAMAGED;
    *missing += (int64_t)(doubtful * page->block_size);
    slab->count = seen.count;
    memcpy(slab->free, bitmap, 8 * SLAB_WORDS(seen.count));
    return PAGE_LISTED;
}

enum page_state page_read_blocks(struct space *space, const struct page *page, struct slab *slab,
                                 int64_t *missing)
{
    struct counts counts;

    if (!read_counts(space, page, &counts))
        return PAGE_GONE;
    clear_slab(slab, page, counts.capacity);
    return mark_lists(space, slab, &counts) ? PAGE_LISTED
                                            : read_restless(space, page, slab, missing);
}

struct range page_block_at(struct space *space, const struct page *page, uint64_t address)
{
    uint64_t bitmap = 0;
    struct counts counts;

    if (!read_counts(space, page, &counts) || !counts.used ||
        !is_block(page, address, counts.capacity))
        return (struct range){0};
    /* The lists of small blocks are too long to follow for each pointer. */
    if (counts.capacity <= FEW_BLOCKS) {
        struct slab slab = {page->start, page->block_size, counts.capacity, &bitmap};

        mark_lists(space, &slab, &counts);
        if (!slab_mark_free(&slab, address))
            return (struct range){0};
    }
    return (struct range){address, address + page->block_size};
}
