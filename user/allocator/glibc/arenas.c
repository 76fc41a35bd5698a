#include "allocator/glibc/arenas.h"

#include "allocator/glibc/caches.h"
#include "processor.h"

/* In struct malloc_state. The three offsets after the first are from the end of the bins. */
#define TOP_TO_BINS_END 2048
#define NEXT_ARENA 16
#define SYSTEM_MEMORY 40
#define ARENA_END 56
#define IS_NONCONTIGUOUS (2ULL << 32)

#define MAX_ARENAS 8192
#define ACCOUNTS_DISTANCE 16384 /* from the main arena, which the same source file defines */

/* The end of struct malloc_par. */
struct mapped_accounts {
    int32_t huge_page_flags, chunks, chunk_limit, most_chunks;
    uint64_t has_fixed_threshold, bytes, most_bytes;
    uint64_t first_heap, cache_bins, cache_bytes, cache_count;
};

static uint64_t bins_end(const struct walk *walk, uint64_t arena)
{
    return arena + walk->top_offset + TOP_TO_BINS_END;
}

uint64_t arena_top(const struct walk *walk, uint64_t arena)
{
    return space_word(walk->space, arena + walk->top_offset);
}

int64_t arena_size(const struct walk *walk, uint64_t arena)
{
    uint64_t size = space_word(walk->space, bins_end(walk, arena) + SYSTEM_MEMORY);

    return size >> ADDRESS_BITS ? 0 : (int64_t)size;
}

uint64_t arena_end(const struct walk *walk, uint64_t arena)
{
    return bins_end(walk, arena) + ARENA_END;
}

bool arena_is_contiguous(const struct walk *walk, uint64_t arena)
{
    return !(space_word(walk->space, arena) & IS_NONCONTIGUOUS);
}

/* ---- The accounts of mapped chunks ---- */

static bool read_accounts(struct space *space, uint64_t address, struct mapped_accounts *read)
{
    if (!space_read(space, address, read, sizeof(*read)) || read->has_fixed_threshold > 1 ||
        read->chunks < 0 || read->chunks - MAX_ARENAS > read->most_chunks ||
        (read->bytes | read->most_bytes) >> ADDRESS_BITS || !read->cache_bins ||
        read->cache_bytes > MAX_CACHED_CHUNK ||
        read->cache_bins - MIN(read->cache_bytes / 16, SMALL_CACHE_BINS) + 1 > 2 ||
        read->cache_count > UINT16_MAX || !read->chunks != (read->bytes < PAGE_BYTES))
        return false;
    const struct vma *heap = space_mapping_at(space, read->first_heap);

    /* From 2.43, a process may have mapped chunks and no heap yet. */
    return read->first_heap
               ? heap && heap->is_anonymous && heap->is_writable
               : read->chunks && read->bytes <= read->most_bytes && read->cache_bins > 1;
}

/* 0 unless exactly one place has the shape of the accounts. */
static uint64_t find_accounts(struct space *space, uint64_t arena, struct range data)
{
    struct mapped_accounts read;
    uint64_t found = 0;

    for (uint64_t at = MAX(arena - ACCOUNTS_DISTANCE, align_up(data.start, 8));
         at < MIN(arena + ACCOUNTS_DISTANCE, data.end); at += 8) {
        if (!read_accounts(space, at, &read))
            continue;
        if (found)
            return 0;
        found = at;
    }
    return found;
}

bool arenas_count_mapped(const struct walk *walk, struct mapped_total *total)
{
    struct mapped_accounts read;

    *total = (struct mapped_total){0};
    FOR_EACH (const struct main_arena, main, walk->mains) {
        if (!main->mapped_accounts || !read_accounts(walk->space, main->mapped_accounts, &read))
            return false;
        total->chunks += read.chunks;
        total->bytes += (int64_t)read.bytes;
    }
    return true;
}

bool arenas_count_bytes_exactly(const struct walk *walk)
{
    return walk->top_offset > FAST_BINS;
}

/* ---- Finding the arenas ---- */

/* The arenas form a ring. */
static bool list_others(struct walk *walk, uint64_t main)
{
    guint before = walk->others->len;
    uint64_t arena = main;

    while ((arena = space_word(walk->space, bins_end(walk, arena) + NEXT_ARENA)) && arena != main &&
           walk->others->len < MAX_ARENAS)
        g_array_append_val(walk->others, arena);
    if (arena != main)
        g_array_set_size(walk->others, before);
    return arena == main;
}

struct search {
    struct walk *walk;
    uint64_t main;
};

static void search_data(void *data, uint64_t address, const uint64_t *words, size_t count)
{
    /* glibc 2.43 has no fast bins in front of the top chunk's address. */
    static const uint64_t top_offsets[] = {FAST_BINS + 8 * FAST_BIN_COUNT, 8};
    struct search *search = data;
    struct walk *walk = search->walk;

    for (size_t i = 0; i < count; i++, address += 8) {
        caches_note_key(walk, words[i]);
        /* The last bin is never used, and an empty one points just before itself. */
        for (size_t k = 0; k < G_N_ELEMENTS(top_offsets); k++) {
            if (search->main || words[i] != address - HEADER)
                break;
            walk->top_offset = walk->mains->len ? walk->top_offset : top_offsets[k];

            uint64_t arena = address + 16 - TOP_TO_BINS_END - walk->top_offset;

            if (list_others(walk, arena))
                search->main = arena;
        }
    }
}

static void search_file(struct walk *walk, const struct loaded_file *file)
{
    struct search search = {walk, 0};

    space_visit(walk->space, file->data, search_data, &search);
    if (search.main)
        g_array_append_vals(
            walk->mains,
            &(struct main_arena){search.main, find_accounts(walk->space, search.main, file->data)},
            1);
}

void arenas_find(struct walk *walk, const GArray *files)
{
    FOR_EACH (const struct loaded_file, file, files)
        if (file->is_libc)
            search_file(walk, file);
    FOR_EACH (const struct loaded_file, file, files)
        if (file->is_program && !walk->mains->len)
            search_file(walk, file);
}
