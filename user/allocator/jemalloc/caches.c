#include "allocator/jemalloc/caches.h"

#include "allocator/free_blocks.h"
#include "allocator/jemalloc/bins.h"
#include "allocator/jemalloc/extents.h"

#define THREAD_WORDS 512 /* of a thread's record, within which its first bins and its links lie */
#define MAX_CANDIDATES 2048
#define MAX_THREADS (1 << 18)
#define THREAD_REACH (32 << 10) /* from a thread's record to the end of its stack's mapping */
#define LAST_NOMINAL_STATE 2
#define STATE_BEFORE_BINS_5_3 48
#define MAX_EXPLICIT 4094
#define EXPLICIT_IS_FLUSHED 1

/* Offsets in a thread's record, tsd_t, which differ from build to build. */
struct thread_layout {
    uint64_t bins, links;
};

struct reading {
    const struct copy *copy;
    struct space *space;
    const GArray *base_blocks;
    struct cached *cached;
    GArray *leaf_keys;
    GArray *candidates;
    GHashTable *seen;            /* threads' records */
    struct thread_layout layout; /* of the last ring */
};

/* ---- Threads' caches, by the ring of threads: arenas list them only with statistics ---- */

struct candidate {
    uint64_t distance, word;
};

static void keep_nearest(GArray *candidates)
{
    g_array_sort(candidates, compare_starts);
    g_array_set_size(candidates, MIN(candidates->len, MAX_CANDIDATES));
}

/* The ring's head is one of jemalloc's variables, and so near its table of sizes. */
static void note_candidates(void *data, uint64_t address, const uint64_t *words, size_t count)
{
    struct reading *reading = data;

    for (size_t i = 0; i < count; i++) {
        const struct vma *mapping =
            words[i] && words[i] % 8 == 0 ? space_mapping_at(reading->space, words[i]) : NULL;
        int64_t distance = (int64_t)(address + 8 * i - reading->copy->sizes_address);

        if (mapping && mapping->is_anonymous && !ranges_contain(reading->base_blocks, words[i]) &&
            !rtree_record(&reading->copy->tree, words[i]))
            g_array_append_vals(reading->candidates, &(struct candidate){ABS(distance), words[i]},
                                1);
    }
    if (reading->candidates->len > 4 * MAX_CANDIDATES)
        keep_nearest(reading->candidates);
}

static bool find_layout(const struct reading *reading, uint64_t thread,
                        struct thread_layout *layout)
{
    uint64_t words[THREAD_WORDS];

    *layout = (struct thread_layout){0};
    space_read(reading->space, thread, words, sizeof(words));
    for (size_t i = 1; i + BINS_TO_RECOGNISE * BIN_BYTES / 8 <= THREAD_WORDS && !layout->bins; i++)
        if (bins_look_right(reading->copy, words + i))
            layout->bins = 8 * i;
    /* The next thread's record points back. */
    for (size_t i = 1; i < THREAD_WORDS && layout->bins && !layout->links; i++)
        if (words[i] && words[i] % 8 == 0 &&
            space_word(reading->space, words[i] + 8 * i + 8) == thread)
            layout->links = 8 * i;
    return layout->links;
}

/* The record of a thread that has ended, or that has turned its cache off, still has the bins. */
static bool has_cache(const struct reading *reading, uint64_t thread, uint64_t bins)
{
    bool is_old = reading->copy->release == RELEASE_5_2;
    uint8_t state, is_enabled;

    space_read(reading->space, is_old ? thread : bins - STATE_BEFORE_BINS_5_3, &state, 1);
    space_read(reading->space, thread + is_old, &is_enabled, 1);
    return state <= LAST_NOMINAL_STATE && is_enabled == 1;
}

/* A thread remembers leaves of the tree, each after the first address that it stands for. */
static void note_leaf_keys(void *data, uint64_t address, const uint64_t *words, size_t count)
{
    const struct reading *reading = data;

    for (size_t i = 0; i < count; i++)
        if (words[i] && words[i] % rtree_leaf_span(&reading->copy->tree) == 0)
            ranges_add(reading->leaf_keys, (struct range){address + 8 * i, address + 8 * i + 8});
}

static void read_thread(struct reading *reading, uint64_t thread, uint64_t bins)
{
    uint64_t stacks =
        has_cache(reading, thread, bins) ? bins_read(reading->copy, bins, reading->cached) : 0;

    if (stacks)
        cached_add(reading->cached->others, stacks);
    space_visit(reading->space, (struct range){thread, bins}, note_leaf_keys, reading);
}

/* In both directions, as a thread that ends meanwhile breaks the ring. */
static void read_ring(struct reading *reading, uint64_t first, struct thread_layout layout)
{
    reading->layout = layout;
    for (uint64_t link = layout.links; link <= layout.links + 8; link += 8) {
        uint64_t thread = link == layout.links ? first : space_word(reading->space, first + link);

        for (; thread && g_hash_table_size(reading->seen) < MAX_THREADS &&
               g_hash_table_add(reading->seen, GSIZE_TO_POINTER(thread));
             thread = space_word(reading->space, thread + link))
            read_thread(reading, thread, thread + layout.bins);
    }
}

static void read_threads(struct reading *reading)
{
    struct thread_layout layout;

    space_visit(reading->space, reading->copy->data, note_candidates, reading);
    keep_nearest(reading->candidates);
    /* A lock names its last owner, which may have left the ring, so the first find is not enough.
     */
    FOR_EACH (const struct candidate, candidate, reading->candidates)
        if (!g_hash_table_contains(reading->seen, GSIZE_TO_POINTER(candidate->word)) &&
            find_layout(reading, candidate->word, &layout))
            read_ring(reading, candidate->word, layout);
}

/* ---- The threads that a fork left behind, which are in no ring, by the ends of their stacks ----
 */

static void search_stack_end(void *data, uint64_t address, const uint64_t *words, size_t count)
{
    struct reading *reading = data;

    for (size_t i = 0; i + BINS_TO_RECOGNISE * BIN_BYTES / 8 <= count; i++) {
        uint64_t bins = address + 8 * i, thread = bins - reading->layout.bins;

        if (!bins_look_right(reading->copy, words + i))
            continue;
        if (g_hash_table_add(reading->seen, GSIZE_TO_POINTER(thread)))
            read_thread(reading, thread, bins);
        return;
    }
}

static void read_stray_threads(struct reading *reading)
{
    FOR_EACH (const struct vma, mapping, space_mappings(reading->space)) {
        struct range all = mapping->range;

        if (reading->layout.bins && mapping->is_anonymous && mapping->is_writable &&
            !ranges_contain(reading->base_blocks, all.end - 1) &&
            !rtree_record(&reading->copy->tree, all.end - 1))
            space_visit(reading->space,
                        (struct range){all.end - MIN(all.end - all.start, THREAD_REACH), all.end},
                        search_stack_end, reading);
    }
}

/* ---- Caches from mallctl("tcache.create"), each of which is one block with its stacks ---- */

static bool read_explicit(struct reading *reading, uint64_t cache)
{
    bool is_old = reading->copy->release == RELEASE_5_2;
    uint64_t bins = cache + (is_old ? 16 : 8), stacks = bins_read(reading->copy, bins, NULL);
    struct range block =
        stacks ? extent_block_at(reading->copy, is_old ? cache : stacks) : (struct range){0};
    bool is_cache = block.start <= MIN(cache, stacks) && MAX(cache, stacks) < block.end;

    if (is_cache && bins_read(reading->copy, bins, reading->cached))
        cached_add(reading->cached->others, block.start);
    return is_cache;
}

/* An entry that is free points to another, or to nothing. */
static void try_table_of_explicit(struct reading *reading, uint64_t table)
{
    for (uint64_t at = table, end = table + 8ULL * MAX_EXPLICIT; at < end; at += 8) {
        uint64_t entry = space_word(reading->space, at);

        if (entry > EXPLICIT_IS_FLUSHED && (entry < table || entry >= end) &&
            !read_explicit(reading, entry))
            return;
    }
}

void jemalloc_caches_read(const struct copy *copy, const GArray *base_blocks, struct cached *cached,
                          GArray *leaf_keys)
{
    g_autoptr(GArray) candidates = ARRAY_OF(struct candidate);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    struct reading reading = {copy,      copy->tree.space, base_blocks, cached,
                              leaf_keys, candidates,       .seen = seen};

    FOR_EACH (const uint64_t, pointer, copy->base_pointers)
        try_table_of_explicit(&reading, *pointer);
    read_threads(&reading);
    read_stray_threads(&reading);
}
