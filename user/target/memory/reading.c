/* Reads a space, through a cache of its pages. */
#include <unistd.h>

#include "target/memory/ranges.h"
#include "target/memory/state.h"

#define MOST_AHEAD 16 /* pages that are read at once */

static bool read_resident(const struct space *space, uint64_t address, void *to, size_t size)
{
    ssize_t result = pread(space->memory, to, size, (off_t)address);
    size_t got = MAX(result, 0);

    memset((char *)to + got, 0, size - got);
    return got == size;
}

static bool load_page(struct space *space, uint64_t address, void *to)
{
    enum page_state state = space_state_at(space, address);

    if (state == PAGE_RESIDENT)
        return read_resident(space, address, to, PAGE_BYTES);
    struct vma *mapping = (struct vma *)space_mapping_at(space, address);

    memset(to, 0, PAGE_BYTES);
    if (state == PAGE_UNREADABLE || !mapping || !mapping->is_readable || mapping->is_shared)
        return false;
    if (mapping->is_anonymous)
        return true;
    /* The process has not touched it, so it is as the file has it. */
    if (mapping->fd == FD_UNOPENED)
        mapping->fd = space_open_file(space, mapping);
    return pread(mapping->fd, to, PAGE_BYTES,
                 (off_t)(mapping->offset + address - mapping->range.start)) > 0;
}

static size_t slot_of(uint64_t address)
{
    return address / PAGE_BYTES % CACHED_PAGES;
}

static bool is_cached(const struct space *space, uint64_t page)
{
    const struct cached_page *cached = &space->pages[slot_of(page)];

    return cached->address == page && cached->generation == space->generation;
}

/* A reader that has just had the pages before this one gets as many of the next along with it. */
static void fill_cache(struct space *space, uint64_t page)
{
    size_t slot = slot_of(page), count = 1;

    while (count < MIN(MOST_AHEAD, CACHED_PAGES - slot) &&
           is_cached(space, page - count * PAGE_BYTES) &&
           !is_cached(space, page + count * PAGE_BYTES))
        count++;
    count = (space_end_of_resident(space, (struct range){page, page + count * PAGE_BYTES}) - page) /
            PAGE_BYTES;

    bool is_ahead = count > 1;
    bool is_whole = is_ahead && read_resident(space, page, space->bytes[slot], count * PAGE_BYTES);

    for (size_t i = 0; is_ahead && i < count; i++)
        space->pages[slot + i] =
            (struct cached_page){page + i * PAGE_BYTES, is_whole ? space->generation : 0, true};
    if (!is_whole)
        space->pages[slot] = (struct cached_page){page, space->generation,
                                                  load_page(space, page, space->bytes[slot])};
}

static __attribute__((noinline)) bool read_slowly(struct space *space, uint64_t address, void *to,
                                                  size_t size)
{
    bool is_whole = true;

    if (space_is_exhausted(space) || address + size > INT64_MAX || address > INT64_MAX) {
        memset(to, 0, size);
        return false;
    }
    if (size > PAGE_BYTES &&
        space_end_of_resident(space, (struct range){address, address + size}) == address + size)
        return read_resident(space, address, to, size);
    for (size_t done = 0, part; done < size; done += part) {
        uint64_t into = (address + done) % PAGE_BYTES, page = address + done - into;
        size_t slot = slot_of(page);

        if (!is_cached(space, page))
            fill_cache(space, page);
        part = MIN(size - done, PAGE_BYTES - into);
        memcpy((char *)to + done, space->bytes[slot] + into, part);
        is_whole &= space->pages[slot].is_valid;
    }
    return is_whole;
}

bool space_read(struct space *space, uint64_t address, void *to, size_t size)
{
    uint64_t into = address % PAGE_BYTES;

    if (!space_spend(space, size) || size > PAGE_BYTES - into || !is_cached(space, address - into))
        return read_slowly(space, address, to, size);
    memcpy(to, space->bytes[slot_of(address)] + into, size);
    return space->pages[slot_of(address)].is_valid;
}

uint64_t space_word(struct space *space, uint64_t address)
{
    uint64_t word;

    space_read(space, address, &word, sizeof(word));
    return word;
}

void space_visit(struct space *space, struct range range, word_visitor *visit, void *data)
{
    uint64_t words[VISITED_WORDS];

    /* Rounding such a start up would wrap it round. */
    if (range.start > INT64_MAX)
        return;
    range = (struct range){align_up(range.start, 8), range.end & ~7ULL};
    while ((range.start = space_next_resident(space, range)) < range.end &&
           !space_is_exhausted(space)) {
        uint64_t end = space_end_of_resident(
            space, (struct range){range.start, MIN(range.end, range.start + sizeof(words))});

        space_read(space, range.start, words, end - range.start);
        visit(data, range.start, words, (end - range.start) / 8);
        range.start = end;
    }
}
