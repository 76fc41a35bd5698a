#include "target/memory/page_sets.h"

#include <fcntl.h>
#include <linux/kernel-page-flags.h>
#include <unistd.h>

#include "target/memory/overlap.h"
#include "target/memory/pagemap.h"
#include "target/procfs.h"

#define BATCH_PAGES 512
#define BATCH_BYTES (BATCH_PAGES * PAGE_BYTES)
#define NOT_KNOWN INT64_MIN

struct reading {
    struct space *space;
    struct page_sharing sharing;
    struct page_sets sets;
    int pagemap, parents_pagemap, relatives_pagemap, frame_flags; /* all but the first may be -1 */
    uint64_t zero_frame; /* the latest that was found to be one */
    struct overlap unused;
    const struct vma *mapping;
    int64_t zero_bytes_left; /* in the mapping */
};

/* ---- The kernel's page of zeros, and its huge one ---- */

static bool is_zero_frame(struct reading *reading, uint64_t frame)
{
    uint64_t flags = 0;

    if (frame != reading->zero_frame &&
        pread(reading->frame_flags, &flags, sizeof(flags), (off_t)(frame * sizeof(flags))) > 0 &&
        flags & 1ULL << KPF_ZERO_PAGE)
        reading->zero_frame = frame;
    return frame == reading->zero_frame;
}

/* Before Linux 6.7, a page that was filled with zeros ahead of a fork passes for the kernel's. */
static bool is_zero_without_frame(const struct reading *reading, uint64_t address, uint64_t entry)
{
    static const uint8_t zeros[PAGE_BYTES];
    uint8_t content[PAGE_BYTES];
    uint64_t occupied;

    /* In an anonymous mapping, only the huge one can be called a file's. */
    if (entry & PAGE_IS_FILE)
        return true;
    if (pagemap_seek(reading->pagemap, (struct range){address, address + PAGE_BYTES}, &occupied))
        return occupied != address;
    return space_read(reading->space, address, content, sizeof(content)) &&
           memcmp(content, zeros, sizeof(zeros)) == 0;
}

/* In pagemap it looks like a page that a fork shares, but smaps does not count it. */
static bool is_zero_page(struct reading *reading, uint64_t address, uint64_t entry)
{
    const struct vma *mapping = reading->mapping;

    if (!mapping->is_anonymous || entry & PAGE_IS_EXCLUSIVE)
        return false;
    if (reading->zero_bytes_left == NOT_KNOWN)
        reading->zero_bytes_left =
            space_resident_in(reading->space, mapping->range) - mapping->resident;
    if (reading->zero_bytes_left <= 0)
        return false;
    if (PAGE_FRAME(entry) && reading->frame_flags >= 0)
        return is_zero_frame(reading, PAGE_FRAME(entry));
    bool is_zero = is_zero_without_frame(reading, address, entry);

    reading->zero_bytes_left -= is_zero ? (int64_t)PAGE_BYTES : 0;
    return is_zero;
}

/* ---- Shared and copied pages ---- */

/*
 * The kernel may have moved a page since the relative was counted, or be moving it now. The two
 * entries are of one time.
 */
static bool is_counted_in_relative(uint64_t entry, uint64_t relatives)
{
    const uint64_t state = PAGE_IS_PRESENT | PAGE_IS_SWAPPED;

    return PAGE_FRAME(entry) && PAGE_FRAME(entry) == PAGE_FRAME(relatives) &&
           (entry & state) == (relatives & state);
}

/* Returns whether the page counts for this process. */
static bool claim(struct reading *reading, struct range page, uint64_t entry, uint64_t relatives)
{
    const struct page_sharing *sharing = &reading->sharing;
    bool is_new =
        counted_pages_add(sharing->seen, reading->space, reading->mapping, page.start, entry);
    bool is_first_use =
        !overlap_with(&reading->unused, page) &&
        counted_pages_add(sharing->used, reading->space, reading->mapping, page.start, entry);

    if (is_new)
        return !is_counted_in_relative(entry, relatives);
    reading->sets.taken_over += is_first_use ? (int64_t)PAGE_BYTES : 0;
    return is_first_use;
}

static bool is_copy(struct reading *reading, uint64_t entry, uint64_t parents)
{
    if (!(parents & PAGE_IS_PRESENT) || (entry | parents) & PAGE_IS_FILE)
        return false;
    if (!PAGE_FRAME(entry))
        return (entry | parents) & PAGE_IS_EXCLUSIVE;
    return PAGE_FRAME(entry) != PAGE_FRAME(parents) &&
           (parents & PAGE_IS_EXCLUSIVE || !is_zero_frame(reading, PAGE_FRAME(parents)));
}

static void add_page(struct reading *reading, uint64_t address, uint64_t entry, uint64_t parents,
                     uint64_t relatives)
{
    struct range page = {address, address + PAGE_BYTES};

    if (!(entry & PAGE_IS_PRESENT)) {
        /* While the kernel moves a page, pagemap calls the page swapped. */
        if ((entry & (PAGE_IS_SWAPPED | PAGE_IS_MARKER)) == PAGE_IS_SWAPPED &&
            !reading->mapping->swapped)
            ranges_add(is_counted_in_relative(entry, relatives) ? reading->sets.repeated
                                                                : reading->sets.counted,
                       page);
        return;
    }
    if (is_zero_page(reading, address, entry))
        return;
    if (reading->sharing.seen && !claim(reading, page, entry, relatives)) {
        ranges_add(reading->sets.repeated, page);
    } else {
        ranges_add(reading->sets.counted, page);
        if (is_copy(reading, entry, parents))
            ranges_add(reading->sets.copied, page);
    }
}

static void add_batch(struct reading *reading, struct range batch)
{
    uint64_t entries[BATCH_PAGES], parents[BATCH_PAGES] = {0}, relatives[BATCH_PAGES] = {0};
    size_t count = (batch.end - batch.start) / PAGE_BYTES;

    pagemap_read(reading->pagemap, batch.start, entries, count);
    if (reading->relatives_pagemap >= 0)
        pagemap_read(reading->relatives_pagemap, batch.start, relatives, count);
    if (reading->parents_pagemap >= 0)
        pagemap_read(reading->parents_pagemap, batch.start, parents, count);
    for (size_t i = 0; i < count; i++)
        add_page(reading, batch.start + i * PAGE_BYTES, entries[i], parents[i], relatives[i]);
}

static void add_mapping(struct reading *reading, const struct vma *mapping)
{
    struct range rest = mapping->range;

    reading->mapping = mapping;
    reading->zero_bytes_left = NOT_KNOWN;
    while ((rest.start = space_next_resident(reading->space, rest)) < rest.end) {
        uint64_t end = MIN(align_up(rest.start + 1, BATCH_BYTES), rest.end);

        add_batch(reading, (struct range){rest.start, end});
        rest.start = end;
    }
}

static int open_pagemap(pid_t pid)
{
    return pid ? proc_open(proc_live_thread(pid, 0), "pagemap", O_RDONLY) : -1;
}

static void close_if_open(int fd)
{
    if (fd >= 0)
        close(fd);
}

struct page_sets page_sets_read(struct space *space, struct page_sharing sharing)
{
    struct reading reading = {space,
                              sharing,
                              {ARRAY_OF(struct range), ARRAY_OF(struct range), NULL, 0},
                              .unused.set = sharing.unused,
                              .pagemap = proc_open(space_thread(space), "pagemap", O_RDONLY),
                              .parents_pagemap = open_pagemap(sharing.parent),
                              .relatives_pagemap = open_pagemap(sharing.relative),
                              .frame_flags = open("/proc/kpageflags", O_RDONLY | O_CLOEXEC)};

    if (reading.parents_pagemap >= 0)
        reading.sets.copied = ARRAY_OF(struct range);
    space_drop_cache(space);
    FOR_EACH (const struct vma, mapping, space_mappings(space))
        if (!mapping->is_device)
            add_mapping(&reading, mapping);
    close_if_open(reading.pagemap);
    close_if_open(reading.parents_pagemap);
    close_if_open(reading.relatives_pagemap);
    close_if_open(reading.frame_flags);
    return reading.sets;
}

void page_sets_release(struct page_sets *sets)
{
    g_array_unref(sets->repeated);
    g_array_unref(sets->counted);
    g_clear_pointer(&sets->copied, g_array_unref);
}
