#include "snapshot/glibc.h"

#include "snapshot/ranges.h"

#define PREVIOUS_IN_USE 1
#define IS_MAPPED 2
#define SIZE_FLAGS 7ULL
#define HEADER 16
#define MIN_CHUNK 32
#define MAX_CACHED_CHUNK 0x410

/* In struct malloc_state. The offsets of the second group are from the end of the bins. */
#define FAST_BINS 16
#define FAST_BIN_COUNT 10
#define TOP_TO_BINS_END 2048
#define NEXT_ARENA 16
#define SYSTEM_MEMORY 40
#define ARENA_END 56
#define IS_NONCONTIGUOUS (2ULL << 32)

#define HEAP_ALIGNMENT (64ULL << 20) /* of the heaps of other arenas than the main one */
#define MAX_ARENAS 8192
#define MAX_KEYS 65536
#define TRIES 3
#define CHAIN_TO_TRUST 8

struct chunk {
    uint64_t previous_size, head, link, key;
};

struct walk {
    struct space *space;
    GArray *covered;
    block_visitor *visit;
    void *data;
    struct glibc_heap heap;

    uint64_t main_arena;
    uint64_t top_offset; /* in an arena */
    GHashTable *arenas;
    GHashTable *keys;        /* the words among which the thread caches' random key is */
    GHashTable *fast_chunks; /* free, though their neighbours do not say so */
};

static bool has(GHashTable *set, uint64_t word)
{
    return g_hash_table_contains(set, GSIZE_TO_POINTER(word));
}

static bool looks_random(uint64_t word)
{
    return word >> 48 && ABS(__builtin_popcountll(word) - 32) <= 18;
}

static uint64_t bins_end(const struct walk *walk, uint64_t arena)
{
    return arena + walk->top_offset + TOP_TO_BINS_END;
}

/* ---- Finding the arenas ---- */

/* The arenas form a ring. */
static bool list_arenas(struct walk *walk, uint64_t first)
{
    uint64_t arena = first;

    g_hash_table_remove_all(walk->arenas);
    while (g_hash_table_size(walk->arenas) < MAX_ARENAS && arena &&
           g_hash_table_add(walk->arenas, GSIZE_TO_POINTER(arena)))
        arena = space_word(walk->space, bins_end(walk, arena) + NEXT_ARENA);
    return arena == first;
}

static void search_data(void *data, uint64_t address, const uint64_t *words, size_t count)
{
    /* glibc 2.43 has no fast bins in front of the top chunk's address. */
    static const uint64_t top_offsets[] = {FAST_BINS + 8 * FAST_BIN_COUNT, 8};
    struct walk *walk = data;

    for (size_t i = 0; i < count; i++, address += 8) {
        if (looks_random(words[i]) && g_hash_table_size(walk->keys) < MAX_KEYS)
            g_hash_table_add(walk->keys, GSIZE_TO_POINTER(words[i]));
        /* The last bin is never used, and an empty one points just before itself. */
        for (size_t k = 0; k < G_N_ELEMENTS(top_offsets); k++) {
            if (walk->main_arena || words[i] != address - HEADER)
                break;
            uint64_t arena = address + 16 - TOP_TO_BINS_END - top_offsets[k];

            walk->top_offset = top_offsets[k];
            if (list_arenas(walk, arena))
                walk->main_arena = arena;
        }
    }
}

static void find_arenas(struct walk *walk, const GArray *files)
{
    for (int in_program = 0; in_program < 2 && !walk->main_arena; in_program++) {
        FOR_EACH (const struct loaded_file, file, files) {

            if (!walk->main_arena && (in_program ? file->is_program : file->is_libc))
                space_visit(walk->space, file->data, search_data, walk);
        }
    }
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

static void note_fast_chunks(struct walk *walk, uint64_t arena)
{
    for (uint64_t bin = 0; walk->top_offset > FAST_BINS && bin < FAST_BIN_COUNT; bin++) {
        uint64_t chunk = space_word(walk->space, arena + FAST_BINS + 8 * bin);
        struct chunk header;

        while (chunk && space_read(walk->space, chunk, &header, sizeof(header)) &&
               (header.head & ~SIZE_FLAGS) == MIN_CHUNK + 16 * bin) {
            bool is_hidden = may_be_link(walk, reveal(chunk, header.link));

            if ((!is_hidden && !may_be_link(walk, header.link)) ||
                !g_hash_table_add(walk->fast_chunks, GSIZE_TO_POINTER(chunk)))
                break;
            chunk = is_hidden ? reveal(chunk, header.link) : header.link;
        }
    }
}

/* ---- Walking a heap ---- */

/* The chunk's size, or 0 unless it and the next one agree that it is one. */
static uint64_t read_chunk(struct walk *walk, struct range rest, struct chunk *chunk, bool *is_free)
{
    struct chunk next;

    space_read(walk->space, rest.start, chunk, sizeof(*chunk));

    uint64_t size = chunk->head & ~SIZE_FLAGS;

    if (size < MIN_CHUNK || size % 16 || chunk->head & IS_MAPPED ||
        size > rest.end - rest.start - HEADER ||
        !space_read(walk->space, rest.start + size, &next, HEADER))
        return 0;
    *is_free = !(next.head & PREVIOUS_IN_USE);
    return *is_free && next.previous_size != size ? 0 : size;
}

static bool is_cached(const struct walk *walk, uint64_t address, const struct chunk *chunk)
{
    return (chunk->head & ~SIZE_FLAGS) <= MAX_CACHED_CHUNK &&
           (has(walk->fast_chunks, address) ||
            (looks_random(chunk->key) && has(walk->keys, chunk->key) &&
             may_be_link(walk, reveal(address, chunk->link))));
}

/* A heap ends in the top chunk, or in two small ones once its arena has moved on. */
static bool is_end(struct walk *walk, uint64_t arena, struct range rest)
{
    uint64_t size = space_word(walk->space, rest.start + 8) & ~SIZE_FLAGS;

    return rest.end - rest.start <= MIN_CHUNK + HEADER || size == rest.end - rest.start ||
           rest.start == space_word(walk->space, arena + walk->top_offset);
}

static bool begins_chain(struct walk *walk, uint64_t arena, struct range rest)
{
    struct chunk chunk;
    bool is_free;

    for (int i = 0; i < CHAIN_TO_TRUST; i++) {
        uint64_t size = read_chunk(walk, rest, &chunk, &is_free);

        if (!size)
            return chunk.head >= MIN_CHUNK && is_end(walk, arena, rest);
        rest.start += size;
    }
    return true;
}

/* After damage, a change under way, or memory that another caller of sbrk() took. */
static uint64_t find_next_chunk(struct walk *walk, uint64_t arena, struct range rest)
{
    do {
        rest.start += 16;
        rest.start = space_next_resident(walk->space, rest);
    } while (rest.start + HEADER < rest.end && !space_is_exhausted(walk->space) &&
             !begins_chain(walk, arena, rest));
    return space_is_exhausted(walk->space) ? rest.end : MIN(rest.start, rest.end);
}

static void cover(struct walk *walk, struct range range)
{
    ranges_add(walk->covered, range);
    walk->heap.resident_free += space_resident_in(walk->space, range);
}

static void add_block(struct walk *walk, struct range block)
{
    int64_t resident =
        space_resident_in(walk->space, (struct range){block.start - CHUNK_OVERHEAD, block.end});

    walk->heap.resident_in_use += resident;
    walk->heap.resident_free -= resident;
    walk->visit(walk->data, block);
}

/* `start` is where the heap's memory begins, and `rest` where its chunks do. */
static void walk_heap(struct walk *walk, uint64_t arena, uint64_t start, struct range rest)
{
    for (int failures = 0; rest.start + HEADER < rest.end;) {
        struct chunk chunk;
        bool is_free = false;
        uint64_t at = rest.start, size = read_chunk(walk, rest, &chunk, &is_free);

        if (size) {
            if (!is_free && !is_cached(walk, at, &chunk))
                add_block(walk, (struct range){at + HEADER, at + HEADER + size - CHUNK_OVERHEAD});
            rest.start += size;
            failures = 0;
        } else if (is_end(walk, arena, rest)) {
            break;
        } else if (++failures < TRIES) {
            space_drop_cache(walk->space);
        } else {
            cover(walk, (struct range){start, at});
            start = rest.start = find_next_chunk(walk, arena, rest);
            walk->heap.skipped += (int64_t)(start - at);
        }
    }
    cover(walk, (struct range){start, rest.end});
}

static uint64_t align_chunk(uint64_t address)
{
    return (address + 15) & ~15ULL;
}

/* Its end is that of the top chunk, and the arena knows its size. */
static struct range find_main_heap(struct walk *walk)
{
    struct space *space = walk->space;
    uint64_t arena = walk->main_arena;
    struct range heap = {0}, named = {0};

    for (int i = 0; i < 8 * TRIES && !(space_word(space, arena) & IS_NONCONTIGUOUS); i++) {
        uint64_t top = space_word(space, arena + walk->top_offset), before = heap.start;

        heap.end = top + (space_word(space, top + 8) & ~SIZE_FLAGS);
        heap.start = heap.end - space_word(space, bins_end(walk, arena) + SYSTEM_MEMORY);
        if (heap.start == before && heap.end % PAGE_BYTES == 0 && heap.start < heap.end &&
            heap.end < 1ULL << 47 && space_mapping_at(space, heap.start))
            return heap;
        space_drop_cache(space);
    }
    FOR_EACH (const struct vma, mapping, space_mappings(space))
        if (mapping->has_heap_name)
            named = (struct range){named.start ? named.start : mapping->range.start,
                                   mapping->range.end};
    return named;
}

static void walk_other_heap(struct walk *walk, uint64_t start)
{
    struct {
        uint64_t arena, previous, size;
    } info;

    space_read(walk->space, start, &info, sizeof(info));
    if (info.arena == walk->main_arena || !has(walk->arenas, info.arena) ||
        info.size > HEAP_ALIGNMENT)
        return;
    /* An arena lies where the chunks of its later heaps begin. */
    uint64_t first = info.previous ? start + info.arena % HEAP_ALIGNMENT
                                   : bins_end(walk, info.arena) + ARENA_END;

    if (first - start < info.size)
        walk_heap(walk, info.arena, start, (struct range){align_chunk(first), start + info.size});
}

/* ---- Blocks with a mapping of their own ---- */

static bool is_all_anonymous(const struct space *space, struct range range)
{
    for (const struct vma *mapping; range.start < range.end; range.start = mapping->range.end)
        if (!(mapping = space_mapping_at(space, range.start)) || !mapping->is_anonymous)
            return false;
    return true;
}

static void find_mapped_chunks(void *data, struct range range)
{
    struct walk *walk = data;

    range.start = (range.start + PAGE_BYTES - 1) & ~(PAGE_BYTES - 1);
    while ((range.start = space_next_resident(walk->space, range)) < range.end) {
        struct chunk chunk;

        space_read(walk->space, range.start, &chunk, HEADER);

        /* Later releases leave the header out of the size. */
        uint64_t size = chunk.head & ~SIZE_FLAGS;
        struct range whole = {range.start, range.start + size + (size % PAGE_BYTES ? HEADER : 0)};
        bool is_chunk = chunk.previous_size <= 1 && (chunk.head & SIZE_FLAGS) == IS_MAPPED &&
                        whole.end % PAGE_BYTES == 0 && whole.start < whole.end &&
                        whole.end <= range.end && is_all_anonymous(walk->space, whole);

        if (is_chunk) {
            cover(walk, whole);
            add_block(walk, (struct range){whole.start + HEADER, whole.end});
        }
        range.start = is_chunk ? whole.end : range.start + PAGE_BYTES;
    }
}

/* madvise() can split a block's mapping, so neighbours are joined. */
static void walk_mapped_chunks(struct walk *walk)
{
    g_autoptr(GArray) anonymous = ARRAY_OF(struct range);

    ranges_sort(walk->covered);

    g_autoptr(GArray) known = g_array_copy(walk->covered);

    FOR_EACH (const struct vma, mapping, space_mappings(walk->space))
        if (mapping->is_anonymous && mapping->is_writable && !mapping->has_heap_name)
            ranges_add(anonymous, mapping->range);
    FOR_EACH (const struct range, range, anonymous)
        ranges_visit_gaps(known, *range, find_mapped_chunks, walk);
}

static void walk_arenas(struct walk *walk)
{
    struct range main = find_main_heap(walk);
    uint64_t arena = walk->main_arena;

    FOR_EACH_VALUE (void, each, walk->arenas)
        note_fast_chunks(walk, GPOINTER_TO_SIZE(each));
    /* Its pointers to free chunks also point into the last word of the block before each. */
    ranges_add(walk->covered, (struct range){arena, bins_end(walk, arena) + ARENA_END});
    walk_heap(walk, arena, main.start, (struct range){align_chunk(main.start), main.end});
    FOR_EACH (const struct vma, mapping, space_mappings(walk->space)) {
        uint64_t start = (mapping->range.start + HEAP_ALIGNMENT - 1) & ~(HEAP_ALIGNMENT - 1);

        for (; mapping->is_anonymous && mapping->resident && start < mapping->range.end &&
               !space_is_exhausted(walk->space);
             start += HEAP_ALIGNMENT)
            walk_other_heap(walk, start);
    }
    walk_mapped_chunks(walk);
}

struct glibc_heap glibc_walk(struct space *space, const GArray *files, GArray *covered,
                             block_visitor *visit, void *data)
{
    g_autoptr(GHashTable) arenas = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) keys = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) fast_chunks = g_hash_table_new(NULL, NULL);
    struct walk walk = {
        space, covered, visit, data, .arenas = arenas, .keys = keys, .fast_chunks = fast_chunks};

    find_arenas(&walk, files);
    walk.heap.is_found = walk.main_arena != 0;
    if (walk.heap.is_found)
        walk_arenas(&walk);
    walk.heap.resident_free = MAX(walk.heap.resident_free, 0);
    ranges_sort(covered);
    return walk.heap;
}
