/* Which pages of a space are resident. */
#include "target/memory/pagemap.h"
#include "target/memory/ranges.h"
#include "target/memory/state.h"

#define MIGRATION_STEP_US 500
#define MIGRATION_STEPS 1000 /* in all: some pages that look the same never arrive */

static enum page_state state_of_entry(const struct space *space, uint64_t address, uint64_t entry)
{
    if (!(entry & PAGE_IS_PRESENT))
        return entry & PAGE_IS_SWAPPED ? PAGE_UNREADABLE : PAGE_ABSENT;
    const struct vma *mapping = space_mapping_at(space, address);

    /* Reading a device may do anything. A mapping that is new to us could be one. */
    return (mapping ? mapping->is_device : entry & PAGE_IS_FILE) ? PAGE_UNREADABLE : PAGE_RESIDENT;
}

/* While the kernel moves a page, as compaction does, pagemap calls the page swapped. */
static bool has_moving_page(const struct space *space, uint64_t address, const uint64_t *entries)
{
    for (int i = 0; i < STRETCH_PAGES; i++) {
        if ((entries[i] & (PAGE_IS_SWAPPED | PAGE_IS_MARKER)) != PAGE_IS_SWAPPED)
            continue;
        const struct vma *mapping = space_mapping_at(space, address + i * PAGE_BYTES);

        if (mapping && !mapping->swapped && !mapping->is_device)
            return true;
    }
    return false;
}

static bool read_settled_entries(struct space *space, uint64_t address, uint64_t *entries)
{
    while (pagemap_read(space->pagemap, address, entries, STRETCH_PAGES)) {
        if (space->migration_steps == MIGRATION_STEPS || !has_moving_page(space, address, entries))
            return true;
        space->migration_steps++;
        g_usleep(MIGRATION_STEP_US);
    }
    return false;
}

static __attribute__((noinline)) void load_stretch(struct space *space, uint64_t address,
                                                   struct stretch *stretch)
{
    uint64_t entries[STRETCH_PAGES];
    bool is_read = read_settled_entries(space, address, entries);

    *stretch = (struct stretch){address, space->generation, true, {0}};
    for (int i = 0; i < STRETCH_PAGES; i++) {
        stretch->states[i] =
            is_read ? state_of_entry(space, address + i * PAGE_BYTES, entries[i]) : PAGE_UNREADABLE;
        stretch->is_empty &= stretch->states[i] != PAGE_RESIDENT;
    }
}

static const struct stretch *stretch_at(struct space *space, uint64_t address)
{
    struct stretch *stretch = &space->stretches[address / STRETCH_BYTES % CACHED_STRETCHES];

    address -= address % STRETCH_BYTES;
    if (stretch->address != address || stretch->generation != space->generation)
        load_stretch(space, address, stretch);
    return stretch;
}

enum page_state space_state_at(struct space *space, uint64_t address)
{
    return stretch_at(space, address)->states[address / PAGE_BYTES % STRETCH_PAGES];
}

static uint64_t next_multiple(uint64_t address, uint64_t unit)
{
    return address - address % unit + unit;
}

/* Of the first element that starts after `address`. */
static uint64_t next_start(const GArray *array, uint64_t address)
{
    size_t size = g_array_get_element_size((GArray *)array);
    const char *last = last_starting_by(array, address), *next = last ? last + size : array->data;

    return array->len && next < array->data + size * array->len ? *(const uint64_t *)next
                                                                : UINT64_MAX;
}

/* Returns an address of the range, before which nothing is resident; or its end. */
static uint64_t skip_reserved(struct space *space, struct range range)
{
    uint64_t next = range.start;

    if (range.start >= range.end || pagemap_seek(space->pagemap, range, &next))
        return next;
    const struct vma *mapping = space_mapping_at(space, range.start);

    if (!mapping)
        return MIN(next_start(space->mappings, range.start), range.end);
    GArray *occupied = g_hash_table_lookup(space->occupied, mapping);

    if (!occupied)
        g_hash_table_insert(space->occupied, (void *)mapping,
                            occupied = pagemap_occupied(space->pagemap, mapping));
    if (ranges_contain(occupied, range.start))
        return range.start;
    return MIN(MIN(next_start(occupied, range.start), mapping->range.end), range.end);
}

uint64_t space_next_resident(struct space *space, struct range range)
{
    for (uint64_t at = range.start; at < range.end && at >= range.start;) {
        const struct stretch *stretch = stretch_at(space, at);

        if (stretch->states[at / PAGE_BYTES % STRETCH_PAGES] == PAGE_RESIDENT)
            return at;
        if (!stretch->is_empty)
            at = next_multiple(at, PAGE_BYTES);
        else if (space_spend(space, STRETCH_PAGES))
            at = skip_reserved(space, (struct range){next_multiple(at, STRETCH_BYTES), range.end});
        else
            break;
    }
    return range.end;
}

uint64_t space_next_aligned(struct space *space, struct range range, uint64_t unit)
{
    while ((range.start = space_next_resident(space, range)) < range.end && range.start % unit)
        range.start = next_multiple(range.start, unit);
    return range.start;
}

uint64_t space_end_of_resident(struct space *space, struct range range)
{
    uint64_t at = range.start;

    while (at < range.end && space_state_at(space, at) == PAGE_RESIDENT)
        at = next_multiple(at, PAGE_BYTES);
    return MIN(at, range.end);
}

int64_t space_resident_in(struct space *space, struct range range)
{
    int64_t bytes = 0;

    if (range.start < range.end && range.start / PAGE_BYTES == (range.end - 1) / PAGE_BYTES)
        return space_state_at(space, range.start) == PAGE_RESIDENT
                   ? (int64_t)(range.end - range.start)
                   : 0;
    while ((range.start = space_next_resident(space, range)) < range.end) {
        uint64_t end = space_end_of_resident(space, range);

        bytes += (int64_t)(end - range.start);
        range.start = end;
    }
    return bytes;
}
