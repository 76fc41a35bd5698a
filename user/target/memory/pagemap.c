#include "target/memory/pagemap.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "target/memory/ranges.h"

#define BATCH_PAGES 4096
#define BATCH_BYTES (BATCH_PAGES * PAGE_BYTES)

/* struct pm_scan_arg and its constants, which Debian 12's headers lack. */
struct scan_arguments {
    uint64_t size, flags, start, end, walk_end, regions, region_count, max_pages;
    uint64_t inverted, required, any_of, returned;
};

#define SCAN_PAGES _IOWR('f', 16, struct scan_arguments)
#define SCAN_PRESENT (1 << 3)
#define SCAN_SWAPPED (1 << 4) /* or being moved */
#define SCAN_ZERO_PAGE (1 << 5)

bool pagemap_read(int pagemap, uint64_t address, uint64_t *entries, size_t count)
{
    memset(entries, 0, count * sizeof(*entries));
    return pread(pagemap, entries, count * sizeof(*entries),
                 (off_t)(address / PAGE_BYTES * sizeof(*entries))) > 0;
}

bool pagemap_seek(int pagemap, struct range range, uint64_t *address)
{
    struct {
        uint64_t start, end, categories;
    } first = {range.end, 0, 0};
    struct scan_arguments arguments = {.size = sizeof(arguments),
                                       .start = range.start & ~(PAGE_BYTES - 1),
                                       .end = range.end,
                                       .regions = (uintptr_t)&first,
                                       .region_count = 1,
                                       .max_pages = 1,
                                       .inverted = SCAN_ZERO_PAGE,
                                       .required = SCAN_ZERO_PAGE,
                                       .any_of = SCAN_PRESENT | SCAN_SWAPPED,
                                       .returned = SCAN_PRESENT};

    if (ioctl(pagemap, SCAN_PAGES, &arguments) < 0)
        return false;
    *address = CLAMP(first.start, range.start, range.end);
    return true;
}

/* Returns the bytes that surely count as resident; the page of zeros is present, and does not. */
static int64_t note_batch(int pagemap, struct range batch, bool is_anonymous, GArray *occupied)
{
    uint64_t entries[BATCH_PAGES];
    size_t count = (batch.end - batch.start) / PAGE_BYTES;
    int64_t resident = 0;

    pagemap_read(pagemap, batch.start, entries, count);
    for (size_t i = 0; i < count; i++) {
        uint64_t page = batch.start + i * PAGE_BYTES;

        if (!(entries[i] & (PAGE_IS_PRESENT | PAGE_IS_SWAPPED)))
            continue;
        ranges_add(occupied, (struct range){page, page + PAGE_BYTES});
        if (entries[i] & PAGE_IS_PRESENT)
            resident += entries[i] & PAGE_IS_EXCLUSIVE || !is_anonymous ? (int64_t)PAGE_BYTES : 0;
    }
    return resident;
}

/* A reservation fills from its ends. Once all that /proc counts is found, the middle is empty. */
GArray *pagemap_occupied(int pagemap, const struct vma *mapping)
{
    GArray *occupied = ARRAY_OF(struct range);
    struct range rest = mapping->range;

    for (int64_t found = 0, gained = 1;
         rest.start < rest.end && (found < mapping->resident || gained); found += gained) {
        struct range low = {rest.start, MIN(rest.start + BATCH_BYTES, rest.end)};
        struct range high = {rest.end - MIN(BATCH_BYTES, rest.end - low.end), rest.end};

        gained = note_batch(pagemap, low, mapping->is_anonymous, occupied) +
                 note_batch(pagemap, high, mapping->is_anonymous, occupied);
        rest = (struct range){low.end, high.start};
    }
    ranges_sort(occupied);
    return occupied;
}
