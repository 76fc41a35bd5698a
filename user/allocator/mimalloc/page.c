#include "allocator/mimalloc/page.h"

#include "allocator/free_blocks.h"

#define TRIES 64
#define TRIES_AT_REST 4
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

static void clear_slab(struct slab *slab, const struct page *page, uint32_t count)
{
    *slab = (struct slab){page->start, page->block_size, count, slab->free};
    memset(slab->free, 0, 8 * SLAB_WORDS(page->reserved));
}

/* Returns by how many blocks the lists differ from the record's count; MAX_PAGE_BLOCKS if broken.
 */
static int64_t mark_lists(struct space *space, struct slab *slab, const struct counts *counts)
{
    if (!slab_mark_list(slab, space, counts->free) ||
        !slab_mark_list(slab, space, counts->local_free))
        return MAX_PAGE_BLOCKS;
    int64_t excess = (int64_t)(slab_count_free(slab) + counts->used - counts->capacity);

    return slab_mark_list(slab, space, counts->thread_free) ? ABS(excess) : MAX_PAGE_BLOCKS;
}

/*
 * No count vouches for the list of other threads' frees, which a block that is in use again cuts
 * short unnoticed. That list only grows at its head until the owner takes it all.
 */
static bool has_kept_thread_frees(struct space *space, const struct page *page,
                                  const struct counts *before)
{
    struct counts now;

    if (!before->thread_free)
        return true;
    space_drop_cache(space);
    if (!read_counts(space, page, &now))
        return false;
    for (uint64_t left = now.capacity; now.thread_free != before->thread_free; left--) {
        if (!left || !is_block(page, now.thread_free, now.capacity))
            return false;
        now.thread_free = space_word(space, now.thread_free);
    }
    return true;
}

/*
 * A thread may go round the lists of its current page faster than they can be read. The blocks that
 * stay are then those which are on no list in any of several readings.
 */
struct readings {
    struct slab seen;  /* on a list */
    uint64_t *links;   /* each block's first word, in the last reading */
    bool *is_relinked; /* that word has changed */
    uint64_t bitmap[SLAB_WORDS(MAX_PAGE_BLOCKS)];
};

static void read_links(struct space *space, struct readings *readings, uint32_t count)
{
    struct slab *seen = &readings->seen;

    for (uint32_t i = 0; i < count; i++) {
        uint64_t link = space_word(space, slab_block(seen, i).start);

        readings->is_relinked[i] |= i < seen->count && link != readings->links[i];
        readings->links[i] = link;
    }
    seen->count = MAX(seen->count, count);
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
    if (slab_count_free(&list) <= most)
        for (size_t i = 0; i < SLAB_WORDS(seen->count); i++)
            seen->free[i] |= bitmap[i];
}

/* Finds the other pieces of a torn list: the relinked blocks that a free block links to. */
static void add_pieces(struct readings *readings, const struct page *page, uint64_t most)
{
    struct slab *seen = &readings->seen;
    uint64_t count = slab_count_free(seen);

    for (uint32_t i = 0; i < seen->count; i++) {
        for (uint64_t at = i; slab_is_free(seen, at) && count < most; count++) {
            uint64_t link = readings->links[at];

            at = (link - page->start) / page->block_size;
            if (at >= seen->count || !readings->is_relinked[at] || !slab_mark_free(seen, link))
                break;
        }
    }
}

static void add_reading(struct space *space, const struct page *page, struct readings *readings,
                        const struct counts *counts)
{
    uint64_t unused = counts->capacity - MIN(counts->used, counts->capacity);

    read_links(space, readings, counts->capacity);
    add_remains(space, page, &readings->seen, counts->free, unused);
    add_remains(space, page, &readings->seen, counts->local_free, unused);
    add_remains(space, page, &readings->seen, counts->thread_free, counts->used);
    add_pieces(readings, page, unused);
}

static enum page_state read_restless(struct space *space, const struct page *page,
                                     struct slab *slab, int64_t *missing)
{
    g_autoptr(GArray) links = ZEROS_OF(uint64_t, page->reserved);
    g_autoptr(GArray) is_relinked = ZEROS_OF(bool, page->reserved);
    struct readings readings = {
        {.free = readings.bitmap}, (uint64_t *)links->data, (bool *)is_relinked->data, {0}};
    struct slab *seen = &readings.seen;
    struct counts now = {0}, before;
    bool has_changed = false;
    int64_t doubtful = 1;

    clear_slab(seen, page, 0);
    for (int i = 0; i < TRIES_AT_REST || (has_changed && doubtful > 0 && i < TRIES); i++) {
        before = now;
        space_drop_cache(space);
        if (!read_counts(space, page, &now))
            return PAGE_GONE;
        clear_slab(slab, page, now.capacity);

        int64_t difference = mark_lists(space, slab, &now);

        /* A thread that is inside malloc or free has one block between list and count. */
        if (difference <= 1 && has_kept_thread_frees(space, page, &now)) {
            *missing += difference * (int64_t)page->block_size;
            return PAGE_LISTED;
        }
        has_changed |= i && memcmp(&now, &before, sizeof(now)) != 0;
        add_reading(space, page, &readings, &now);
        doubtful = (int64_t)(seen->count - slab_count_free(seen) - now.used);
    }
    if (!has_changed)
        return PAGE_DAMAGED;
    *missing += MAX(doubtful, 0) * (int64_t)page->block_size;
    slab->count = seen->count;
    memcpy(slab->free, seen->free, 8 * SLAB_WORDS(seen->count));
    return PAGE_LISTED;
}

enum page_state page_read_blocks(struct space *space, const struct page *page, struct slab *slab,
                                 int64_t *missing)
{
    struct counts counts;

    if (!read_counts(space, page, &counts))
        return PAGE_GONE;
    clear_slab(slab, page, counts.capacity);
    return mark_lists(space, slab, &counts) == 0 && has_kept_thread_frees(space, page, &counts)
               ? PAGE_LISTED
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

struct page_listing page_listing_new(void)
{
    return (struct page_listing){ARRAY_OF(struct page),  ARRAY_OF(struct range),
                                 ARRAY_OF(struct range), ARRAY_OF(struct range),
                                 ARRAY_OF(struct range), 0};
}

void page_listing_release(struct page_listing *listing)
{
    g_array_unref(listing->pages);
    g_array_unref(listing->owned);
    g_array_unref(listing->kept);
    g_array_unref(listing->unknown);
    g_array_unref(listing->unfound);
}
