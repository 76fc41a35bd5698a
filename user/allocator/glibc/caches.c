#include "allocator/glibc/caches.h"

#define TRIES 3
#define MAX_KEYS 65536

/* A list of free chunks of one size. */
struct list {
    uint64_t head_address, size;
    bool is_fast; /* its links lead to chunks; those of a thread's cache lead to blocks */
};

static bool has(GHashTable *set, uint64_t word)
{
    return g_hash_table_contains(set, GSIZE_TO_POINTER(word));
}

static bool looks_random(uint64_t word)
{
    return word >> 48 && ABS(__builtin_popcountll(word) - 32) <= 18;
}

void caches_note_key(struct walk *walk, uint64_t word)
{
    if (looks_random(word) && g_hash_table_size(walk->keys) < MAX_KEYS)
        g_hash_table_add(walk->keys, GSIZE_TO_POINTER(word));
}

static bool has_key(const struct walk *walk, const struct chunk *chunk)
{
    return looks_random(chunk->key) && has(walk->keys, chunk->key);
}

/* From 2.32, the links of singly linked lists are mixed with their own address. */
static uint64_t reveal(uint64_t chunk, uint64_t link)
{
    return link ^ (chunk + HEADER) >> 12;
}

static bool may_be_link(const struct walk *walk, uint64_t address)
{
    return address == 0 || (address % 16 == 0 && space_mapping_at(walk->space, address));
}

static bool read_sized(const struct walk *walk, uint64_t address, uint64_t size,
                       struct chunk *chunk)
{
    return space_read(walk->space, address, chunk, sizeof(*chunk)) &&
           (chunk->head & ~SIZE_FLAGS) == size;
}

/* ---- Lists ---- */

/* The first link that only makes sense when revealed shows that this release hides them all. */
static bool read_link(struct walk *walk, uint64_t address, const struct chunk *chunk,
                      uint64_t *next)
{
    *next = reveal(address, chunk->link);

    bool is_hidden = may_be_link(walk, *next);

    if (walk->hides_links)
        return is_hidden;
    if (!may_be_link(walk, chunk->link))
        return walk->hides_links = is_hidden;
    struct chunk other;

    if (!is_hidden || !read_sized(walk, *next, chunk->head & ~SIZE_FLAGS, &other))
        *next = chunk->link;
    walk->has_guessed_links = true;
    return true;
}

/* Returns the chunk at which the list breaks or loops, or 0 if it ends well. */
static uint64_t follow(struct walk *walk, struct list list)
{
    uint64_t next = space_word(walk->space, list.head_address), landmark = 0;
    struct chunk chunk;

    for (uint64_t count = 1; next; count++) {
        uint64_t at = list.is_fast ? next : next - HEADER;

        if (at == landmark || !read_sized(walk, at, list.size, &chunk) ||
            (!list.is_fast && !has_key(walk, &chunk)))
            return at;
        /* Brent's method of finding a loop. */
        if (!(count & (count - 1)))
            landmark = at;
        if (!read_link(walk, at, &chunk, &next))
            return at;
        if (list.is_fast)
            g_hash_table_add(walk->fast_chunks, GSIZE_TO_POINTER(at));
    }
    return 0;
}

/* A list that only changes while it is read does not break at the same chunk again and again. */
static bool is_broken(struct walk *walk, struct list list)
{
    uint64_t at = follow(walk, list);

    for (int i = 1; i < TRIES && at; i++) {
        space_drop_cache(walk->space);
        if (follow(walk, list) != at)
            return false;
    }
    return at;
}

/* ---- Fast bins ---- */

static void note_bins_of(struct walk *walk, uint64_t arena)
{
    for (uint64_t bin = 0; walk->top_offset > FAST_BINS && bin < FAST_BIN_COUNT; bin++) {
        struct list list = {arena + FAST_BINS + 8 * bin, MIN_CHUNK + 16 * bin, true};

        if (is_broken(walk, list) && !(walk->broken_bins >> bin & 1)) {
            walk->broken_bins |= 1U << bin;
            walk->sink->usage.missing += (int64_t)list.size;
        }
    }
}

void caches_note_fast_bins(struct walk *walk)
{
    FOR_EACH (const struct main_arena, main, walk->mains)
        note_bins_of(walk, main->address);
    FOR_EACH (const uint64_t, arena, walk->others)
        note_bins_of(walk, *arena);
}

/* A null that the program wrote over a link passes for a list's end until links are seen hidden. */
static void revise_guesses(struct walk *walk)
{
    if (walk->hides_links && walk->has_guessed_links) {
        walk->has_guessed_links = false;
        caches_note_fast_bins(walk);
    }
}

/* A block in use may still have the link from when it was free, so this is no proof. */
static bool may_be_cut_off(const struct walk *walk, uint64_t address, const struct chunk *chunk)
{
    uint64_t size = chunk->head & ~SIZE_FLAGS;
    uint64_t next = walk->hides_links ? reveal(address, chunk->link) : chunk->link;
    struct chunk other;

    return walk->broken_bins >> (size - MIN_CHUNK) / 16 & 1 &&
           (next ? next % 16 == 0 && read_sized(walk, next, size, &other) : walk->hides_links);
}

/* ---- Threads' caches ---- */

/* struct tcache_perthread_struct has a count of 16 bits for each bin, then the heads of the bins.
 */
static uint64_t find_heads(uint64_t address, uint64_t size)
{
    static const uint64_t bin_counts[] = {SMALL_CACHE_BINS, SMALL_CACHE_BINS + 12 /* 2.42 */};

    for (size_t i = 0; i < G_N_ELEMENTS(bin_counts); i++)
        if (size == align_up(10 * bin_counts[i] + CHUNK_OVERHEAD, 16))
            return address + HEADER + 2 * bin_counts[i];
    return 0;
}

static struct list cache_bin(uint64_t heads, uint64_t bin)
{
    return (struct list){heads + 8 * bin, MIN_CHUNK + 16 * bin, false};
}

/* By shape, as nothing leads to the caches of the threads that a fork left behind. */
static bool are_heads_of_cache(const struct walk *walk, uint64_t heads)
{
    bool has_cached = false;
    struct chunk chunk;

    for (uint64_t bin = 0; bin < SMALL_CACHE_BINS; bin++) {
        struct list list = cache_bin(heads, bin);
        uint64_t head = space_word(walk->space, list.head_address);

        if (head && (head % 16 || !read_sized(walk, head - HEADER, list.size, &chunk)))
            return false;
        has_cached |= head && has_key(walk, &chunk);
    }
    return has_cached;
}

/* The chunks behind a break are still known by their key. */
static void check_cache(struct walk *walk, uint64_t heads)
{
    walk->hides_links = true; /* the random key came later, in 2.34 */
    for (uint64_t bin = 0; bin < SMALL_CACHE_BINS; bin++)
        if (is_broken(walk, cache_bin(heads, bin)))
            walk->sink->usage.missing += (int64_t)cache_bin(heads, bin).size;
}

bool caches_leave_in_use(struct walk *walk, uint64_t address, const struct chunk *chunk)
{
    uint64_t size = chunk->head & ~SIZE_FLAGS, heads = find_heads(address, size);
    bool fits_fast_bin = size >= MIN_CHUNK && size < MIN_CHUNK + 16 * FAST_BIN_COUNT;

    revise_guesses(walk);
    if ((fits_fast_bin && has(walk->fast_chunks, address)) ||
        (size <= MAX_CACHED_CHUNK && has_key(walk, chunk) &&
         may_be_link(walk, reveal(address, chunk->link))))
        return false;
    if (fits_fast_bin && may_be_cut_off(walk, address, chunk)) {
        walk->sink->usage.missing += (int64_t)size;
        return false;
    }
    if (!heads || !are_heads_of_cache(walk, heads))
        return true;
    check_cache(walk, heads);
    return false;
}
