#include "target/memory/space.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "binary/debug/debug_file.h"
#include "target/memory/headroom.h"
#include "target/memory/pagemap.h"
#include "target/memory/ranges.h"
#include "target/procfs.h"

#define CACHED_PAGES 2048
#define CACHED_STRETCHES 1024
#define STRETCH_PAGES 512
#define STRETCH_BYTES (STRETCH_PAGES * PAGE_BYTES)
#define CACHE_LIFE_US 10000
#define ROOM_CHECK_US 5000
#define READS_PER_CLOCK 1024
#define MOST_AHEAD 16 /* pages that are read at once */
#define MIGRATION_STEP_US 500
#define MIGRATION_STEPS 1000 /* in all: some pages that look the same never arrive */

#define BUDGET_FACTOR 32
#define ZEROS_FACTOR 4
#define LEAST_BUDGET (256LL << 20)
#define COST_OF_A_READ 16

enum page_state {
    PAGE_ABSENT,
    PAGE_RESIDENT,
    PAGE_UNREADABLE
};

struct cached_page {
    uint64_t address, generation;
    bool is_valid;
};

struct stretch {
    uint64_t address, generation;
    bool is_empty;
    uint8_t states[STRETCH_PAGES];
};

struct space {
    pid_t thread;
    int memory, pagemap;
    GArray *mappings;
    GHashTable *occupied; /* a mapping -> pagemap_occupied() */
    GStringChunk *paths;
    int64_t budget;
    struct headroom *headroom; /* may be NULL */
    gint64 room_checked;
    int migration_steps;

    uint64_t generation; /* of the cache entries that count */
    gint64 generation_began;
    unsigned reads;
    struct cached_page pages[CACHED_PAGES];
    struct stretch stretches[CACHED_STRETCHES];
    uint8_t bytes[CACHED_PAGES][PAGE_BYTES];
};

/* ---- Mappings ---- */

pid_t space_thread(const struct space *space)
{
    return space->thread;
}

bool space_is_current(const struct space *space)
{
    uint64_t entry;

    /* Our descriptors are for the memory that the process had when they were opened. */
    return pread(space->pagemap, &entry, sizeof(entry), 0) > 0;
}

bool space_refresh(struct space *space)
{
    g_autoptr(GArray) mappings = mappings_read(space->thread, space->paths);

    if (!mappings || !space_is_current(space))
        return false;
    g_hash_table_remove_all(space->occupied);
    g_array_unref(space->mappings);
    space->mappings = g_steal_pointer(&mappings);
    space_drop_cache(space);
    return true;
}

struct space *space_open(pid_t thread, GError **error)
{
    struct space *space = g_new0(struct space, 1);

    space->thread = thread;
    space->mappings = ARRAY_OF(struct vma);
    space->occupied = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    space->paths = g_string_chunk_new(4096);
    /* Not process_vm_readv(), which pins pages, and so copies those that a fork shares. */
    space->memory = proc_open(thread, "mem", O_RDONLY);
    space->pagemap = space->memory < 0 ? -1 : proc_open(thread, "pagemap", O_RDONLY);

    int cause = space->pagemap < 0 ? errno : ESRCH;

    if (space->pagemap < 0 || !space_refresh(space)) {
        fail(error, "cannot read the memory of process %d: %s", thread,
             cause == EACCES || cause == EPERM
                 ? "permission denied; run allocprof with sudo, or with CAP_SYS_PTRACE and "
                   "CAP_DAC_READ_SEARCH"
             : cause == ESRCH || cause == ENOENT ? "it has ended"
                                                 : g_strerror(cause));
        space_free(space);
        return NULL;
    }
    space->headroom = headroom_open(thread);
    /* Pages of zeros are not resident, but have their place in the page tables. */
    space->budget = LEAST_BUDGET + ZEROS_FACTOR * 1024 * MAX(proc_status(thread, "VmPTE"), 0) *
                                       (int64_t)STRETCH_PAGES;
    FOR_EACH (const struct vma, mapping, space->mappings)
        space->budget += BUDGET_FACTOR * mapping->resident;
    return space;
}

void space_free(struct space *space)
{
    if (!space)
        return;
    if (space->memory >= 0)
        close(space->memory);
    if (space->pagemap >= 0)
        close(space->pagemap);
    g_array_unref(space->mappings);
    g_hash_table_unref(space->occupied);
    g_string_chunk_free(space->paths);
    headroom_free(space->headroom);
    g_free(space);
}

const GArray *space_mappings(const struct space *space)
{
    return space->mappings;
}

const struct vma *space_mapping_at(const struct space *space, uint64_t address)
{
    const struct vma *mapping = last_starting_by(space->mappings, address);

    return mapping && address < mapping->range.end ? mapping : NULL;
}

int space_open_file(const struct space *space, const struct vma *mapping)
{
    g_autofree char *link =
        proc_mapping_link(space->thread, mapping->range.start, mapping->range.end);
    int fd = open_regular(link);
    /* Following the link takes a capability that reading memory does not. */
    int root = fd < 0 ? proc_open_root(space->thread) : -1;

    if (root >= 0) {
        fd = open_regular_in(root, mapping->path);
        close(root);
    }
    return fd;
}

/* ---- Which pages are resident ---- */

bool space_has_room(struct space *space, int64_t bytes, GError **error)
{
    bool has_room = headroom_check(space->headroom, bytes, error);

    if (!has_room)
        space->budget = 0;
    return has_room;
}

void space_drop_cache(struct space *space)
{
    space->generation++;
    space->generation_began = g_get_monotonic_time();
}

static void look_at_clock(struct space *space)
{
    gint64 now = g_get_monotonic_time();

    if (now - space->generation_began > CACHE_LIFE_US)
        space_drop_cache(space);
    if (now - space->room_checked > ROOM_CHECK_US) {
        space->room_checked = now;
        space_has_room(space, 0, NULL);
    }
}

static bool spend(struct space *space, size_t bytes)
{
    if (++space->reads % READS_PER_CLOCK == 0 || bytes > PAGE_BYTES)
        look_at_clock(space);
    space->budget -= (int64_t)bytes + COST_OF_A_READ;
    return space->budget > 0;
}

bool space_is_exhausted(const struct space *space)
{
    return space->budget <= 0;
}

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

static enum page_state state_at(struct space *space, uint64_t address)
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
        else if (spend(space, STRETCH_PAGES))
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

/* The end of the pages from `range.start` on that are all resident. */
static uint64_t end_of_resident(struct space *space, struct range range)
{
    uint64_t at = range.start;

    while (at < range.end && state_at(space, at) == PAGE_RESIDENT)
        at = next_multiple(at, PAGE_BYTES);
    return MIN(at, range.end);
}

int64_t space_resident_in(struct space *space, struct range range)
{
    int64_t bytes = 0;

    if (range.start < range.end && range.start / PAGE_BYTES == (range.end - 1) / PAGE_BYTES)
        return state_at(space, range.start) == PAGE_RESIDENT ? (int64_t)(range.end - range.start)
                                                             : 0;
    while ((range.start = space_next_resident(space, range)) < range.end) {
        uint64_t end = end_of_resident(space, range);

        bytes += (int64_t)(end - range.start);
        range.start = end;
    }
    return bytes;
}

/* ---- Reading ---- */

static bool read_resident(const struct space *space, uint64_t address, void *to, size_t size)
{
    size_t got = MAX(pread(space->memory, to, size, (off_t)address), 0);

    memset((char *)to + got, 0, size - got);
    return got == size;
}

static bool load_page(struct space *space, uint64_t address, void *to)
{
    enum page_state state = state_at(space, address);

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
    count = (end_of_resident(space, (struct range){page, page + count * PAGE_BYTES}) - page) /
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
        end_of_resident(space, (struct range){address, address + size}) == address + size)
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

    if (!spend(space, size) || size > PAGE_BYTES - into || !is_cached(space, address - into))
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
        uint64_t end = end_of_resident(
            space, (struct range){range.start, MIN(range.end, range.start + sizeof(words))});

        space_read(space, range.start, words, end - range.start);
        visit(data, range.start, words, (end - range.start) / 8);
        range.start = end;
    }
}
