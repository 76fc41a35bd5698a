#include "snapshot/space.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "binary/debug_file.h"
#include "target/procfs.h"

#define CACHED_PAGES 2048
#define CACHED_STRETCHES 1024
#define STRETCH_PAGES 512
#define STRETCH_BYTES (STRETCH_PAGES * PAGE_BYTES)
#define CACHE_LIFE_US 10000
#define READS_PER_CLOCK 1024
#define VISIT_BYTES 65536
#define MAX_GUARD_BYTES 65536
#define FD_UNOPENED (-2)

#define BUDGET_FACTOR 32
#define LEAST_BUDGET (256LL << 20)
#define COST_OF_A_READ 16

#define PAGE_IS_PRESENT (1ULL << 63)
#define PAGE_IS_SWAPPED (1ULL << 62)
#define PAGE_IS_FILE (1ULL << 61)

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
    GStringChunk *paths;
    int64_t budget;

    uint64_t generation; /* of the cache entries that count */
    gint64 generation_began;
    unsigned reads;
    struct cached_page pages[CACHED_PAGES];
    struct stretch stretches[CACHED_STRETCHES];
    uint8_t bytes[CACHED_PAGES][PAGE_BYTES];
};

/* ---- Mappings ---- */

static void close_mapping(void *mapping)
{
    if (((struct vma *)mapping)->fd >= 0)
        close(((struct vma *)mapping)->fd);
}

static const char *next_field(const char *text)
{
    text += strcspn(text, " ");
    return text + strspn(text, " ");
}

static void add_mapping(struct space *space, const char *line)
{
    const char *modes = next_field(line), *offset = next_field(modes);
    const char *inode = next_field(next_field(offset)), *path = next_field(inode);
    const struct vma *below = last_starting_by(space->mappings, UINT64_MAX);
    struct vma mapping = {.offset = g_ascii_strtoull(offset, NULL, 16),
                          .path = g_string_chunk_insert_const(space->paths, path),
                          .is_readable = modes[0] == 'r',
                          .is_writable = modes[1] == 'w',
                          .is_executable = modes[2] == 'x',
                          .is_shared = modes[3] == 's',
                          .has_heap_name = g_str_equal(path, "[heap]"),
                          .fd = FD_UNOPENED};
    char *end;

    mapping.range.start = g_ascii_strtoull(line, &end, 16);
    mapping.range.end = g_ascii_strtoull(end + 1, NULL, 16);
    mapping.is_anonymous = !mapping.is_shared && *inode == '0' && !g_str_has_prefix(path, "[v");
    mapping.is_stack =
        g_str_equal(path, "[stack]") ||
        (mapping.is_anonymous && mapping.is_writable && below && below->is_anonymous &&
         !below->is_readable && below->range.end == mapping.range.start &&
         below->range.end - below->range.start <= MAX_GUARD_BYTES);
    /* The list may repeat itself where it changed meanwhile. */
    mapping.range.start = MAX(mapping.range.start, below ? below->range.end : 0);
    mapping.range.end = MAX(mapping.range.end, mapping.range.start);
    g_array_append_val(space->mappings, mapping);
}

static void read_line(struct space *space, const char *line)
{
    if (!g_ascii_isupper(*line)) {
        add_mapping(space, line);
        return;
    }
    struct vma *mapping = &g_array_index(space->mappings, struct vma, space->mappings->len - 1);

    if (g_str_has_prefix(line, "Rss:"))
        mapping->resident = 1024 * g_ascii_strtoll(next_field(line), NULL, 10);
    else if (g_str_has_prefix(line, "Anonymous:"))
        mapping->written = 1024 * g_ascii_strtoll(next_field(line), NULL, 10);
    else if (g_str_has_prefix(line, "Swap:"))
        mapping->swapped = 1024 * g_ascii_strtoll(next_field(line), NULL, 10);
    else if (g_str_has_prefix(line, "VmFlags:"))
        mapping->is_device = strstr(line, " io") || strstr(line, " pf") || strstr(line, " mm");
}

bool space_is_current(const struct space *space)
{
    uint64_t entry;

    /* Our descriptors are for the memory that it had when they were opened. */
    return pread(space->pagemap, &entry, sizeof(entry), 0) > 0;
}

bool space_refresh(struct space *space)
{
    g_autofree char *text = proc_read(space->thread, "smaps");

    if (!text || !*text || !space_is_current(space))
        return false;
    g_array_set_size(space->mappings, 0);
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;)
        read_line(space, line);
    space_drop_cache(space);
    return true;
}

struct space *space_open(pid_t thread, GError **error)
{
    struct space *space = g_new0(struct space, 1);

    space->thread = thread;
    space->mappings = ARRAY_OF(struct vma);
    g_array_set_clear_func(space->mappings, close_mapping);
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
    space->budget = LEAST_BUDGET;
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
    g_string_chunk_free(space->paths);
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

void space_drop_cache(struct space *space)
{
    space->generation++;
    space->generation_began = g_get_monotonic_time();
}

static bool spend(struct space *space, size_t bytes)
{
    if (++space->reads % READS_PER_CLOCK == 0 || bytes > PAGE_BYTES)
        if (g_get_monotonic_time() - space->generation_began > CACHE_LIFE_US)
            space_drop_cache(space);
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

static const struct stretch *stretch_at(struct space *space, uint64_t address)
{
    struct stretch *stretch = &space->stretches[address / STRETCH_BYTES % CACHED_STRETCHES];

    address -= address % STRETCH_BYTES;
    if (stretch->address == address && stretch->generation == space->generation)
        return stretch;
    uint64_t entries[STRETCH_PAGES] = {0};
    bool is_read = pread(space->pagemap, entries, sizeof(entries),
                         (off_t)(address / PAGE_BYTES * sizeof(*entries))) > 0;

    *stretch = (struct stretch){address, space->generation, true, {0}};
    for (int i = 0; i < STRETCH_PAGES; i++) {
        stretch->states[i] =
            is_read ? state_of_entry(space, address + i * PAGE_BYTES, entries[i]) : PAGE_UNREADABLE;
        stretch->is_empty &= stretch->states[i] != PAGE_RESIDENT;
    }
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

uint64_t space_next_resident(struct space *space, struct range range)
{
    for (uint64_t at = range.start; at < range.end && at >= range.start;) {
        const struct stretch *stretch = stretch_at(space, at);

        if (stretch->states[at / PAGE_BYTES % STRETCH_PAGES] == PAGE_RESIDENT)
            return at;
        if (!spend(space, stretch->is_empty ? STRETCH_PAGES : 0))
            break;
        at = next_multiple(at, stretch->is_empty ? STRETCH_BYTES : PAGE_BYTES);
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

bool space_read(struct space *space, uint64_t address, void *to, size_t size)
{
    bool is_whole = true;

    if (!spend(space, size) || address + size > INT64_MAX || address > INT64_MAX) {
        memset(to, 0, size);
        return false;
    }
    if (size > PAGE_BYTES &&
        end_of_resident(space, (struct range){address, address + size}) == address + size)
        return read_resident(space, address, to, size);
    for (size_t done = 0, part; done < size; done += part) {
        uint64_t into = (address + done) % PAGE_BYTES, page = address + done - into;
        size_t slot = page / PAGE_BYTES % CACHED_PAGES;
        struct cached_page *cached = &space->pages[slot];

        if (cached->address != page || cached->generation != space->generation)
            *cached = (struct cached_page){page, space->generation,
                                           load_page(space, page, space->bytes[slot])};
        part = MIN(size - done, PAGE_BYTES - into);
        memcpy((char *)to + done, space->bytes[slot] + into, part);
        is_whole &= cached->is_valid;
    }
    return is_whole;
}

uint64_t space_word(struct space *space, uint64_t address)
{
    uint64_t word;

    space_read(space, address, &word, sizeof(word));
    return word;
}

void space_visit(struct space *space, struct range range, word_visitor *visit, void *data)
{
    uint64_t words[VISIT_BYTES / 8];

    range = (struct range){(range.start + 7) & ~7ULL, range.end & ~7ULL};
    while ((range.start = space_next_resident(space, range)) < range.end &&
           !space_is_exhausted(space)) {
        uint64_t end = end_of_resident(
            space, (struct range){range.start, MIN(range.end, range.start + VISIT_BYTES)});

        space_read(space, range.start, words, end - range.start);
        visit(data, range.start, words, (end - range.start) / 8);
        range.start = end;
    }
}
