#include "allocator/glibc/heap.h"

#include "allocator/glibc/arenas.h"
#include "allocator/glibc/caches.h"
#include "allocator/glibc/chunks.h"
#include "processor.h"

#define TRIES 3
#define MAX_HEAPS (1 << 20)
#define MAX_ALIGNMENT (1ULL << 30)

/* ---- Arenas of threads ---- */

struct heap_info {
    uint64_t arena, previous, size;
};

/* A heap is aligned to its greatest size: 64 MiB, or four huge pages up to glibc 2.42. */
static uint64_t heap_alignment(struct walk *walk, uint64_t arena, uint64_t top)
{
    static const uint64_t alignments[] = {64ULL << 20, 8ULL << 20, 4ULL << 30};
    struct heap_info info;

    for (size_t i = 0; i < G_N_ELEMENTS(alignments); i++)
        if (arena % alignments[i] < PAGE_BYTES &&
            space_read(walk->space, top - top % alignments[i], &info, sizeof(info)) &&
            info.arena == arena && top % alignments[i] < info.size && info.size <= alignments[i])
            return alignments[i];
    return 0;
}

/* Each heap names the one before it. The list is read first, as the walk takes long. */
static GArray *list_heaps(struct walk *walk, uint64_t arena, int64_t *total)
{
    GArray *heaps = ARRAY_OF(struct range);
    uint64_t top = arena_top(walk, arena), alignment = heap_alignment(walk, arena, top);
    struct heap_info info;

    *total = 0;
    for (uint64_t start = alignment ? top - top % alignment : 0;
         start && start % PAGE_BYTES == 0 && heaps->len < MAX_HEAPS &&
         space_read(walk->space, start, &info, sizeof(info)) && info.arena == arena &&
         info.size <= alignment;
         start = info.previous) {
        g_array_append_vals(heaps, &(struct range){start, start + info.size}, 1);
        *total += (int64_t)info.size;
    }
    return heaps;
}

static void walk_other_arena(struct walk *walk, uint64_t arena)
{
    g_autoptr(GArray) heaps = NULL;
    int64_t missing = 1, total;

    for (int i = 0; i < TRIES && missing > 0; i++) {
        if (i)
            space_drop_cache(walk->space);
        g_clear_pointer(&heaps, g_array_unref);
        missing = arena_size(walk, arena);
        heaps = list_heaps(walk, arena, &total);
        missing -= total;
    }
    walk->sink->usage.missing += MAX(missing, 0);
    g_array_sort(heaps, compare_starts);
    FOR_EACH (const struct range, heap, heaps) {
        /* An arena lies where the chunks of its later heaps begin. */
        uint64_t first = heap->start == arena - arena % PAGE_BYTES
                             ? arena_end(walk, arena)
                             : heap->start + arena % PAGE_BYTES;

        if (first < heap->end && (INDEX_OF(heap) == 0 || heap[-1].start != heap->start))
            chunks_walk(
                walk, (struct segment){arena, heap->start, {align_up(first, 16), heap->end}, true});
    }
}

/* ---- The heap that brk() gives ---- */

/* The heap ends with the top chunk, and the arena knows its size. Empty if it is in pieces. */
static struct range find_contiguous_heap(struct walk *walk, uint64_t arena)
{
    struct range heap = {0};

    for (int i = 0; i < 8 * TRIES && arena_is_contiguous(walk, arena); i++) {
        uint64_t top = arena_top(walk, arena), before = heap.start;

        heap.end = top + (space_word(walk->space, top + 8) & ~SIZE_FLAGS);
        heap.start = heap.end - arena_size(walk, arena);
        if (heap.start == before && heap.end % PAGE_BYTES == 0 && heap.start < heap.end &&
            heap.end < 1ULL << ADDRESS_BITS && space_mapping_at(walk->space, heap.start))
            return heap;
        space_drop_cache(walk->space);
    }
    return (struct range){0};
}

static struct range find_named_heap(const struct space *space)
{
    struct range named = {0};

    FOR_EACH (const struct vma, mapping, space_mappings(space))
        if (g_str_equal(mapping->path, "[heap]"))
            named = (struct range){named.start ? named.start : mapping->range.start,
                                   mapping->range.end};
    return named;
}

/*
 * Other callers of sbrk() have the memory after each fence, which the arena counts as its own.
 * Returns the size from the first chunk to the last.
 */
static int64_t walk_break(struct walk *walk, struct range heap, bool starts_with_chunk)
{
    struct segment segment = {ANY_MAIN_ARENA, heap.start, heap, true};
    uint64_t first = starts_with_chunk ? heap.start : chunks_find(walk, segment), last = first;

    for (segment.start = first; segment.start < heap.end;
         segment.start = chunks_find(walk, segment)) {
        segment.chunks.start = align_up(segment.start, 16);
        segment.chunks.start = last = chunks_walk(walk, segment);
    }
    return (int64_t)(last - first);
}

/* ---- Mappings: chunks with one of their own, and the main arena where brk() fails ---- */

struct search {
    struct walk *walk;
    int64_t main_bytes; /* that are still to be found */
    struct mapped_total found;
};

/* Whether a chunk that begins at `start` has its block at `block`. */
static bool read_moved_header(struct space *space, uint64_t start, uint64_t block,
                              struct chunk *chunk)
{
    struct chunk moved;

    if (block - start >= (chunk->head & ~SIZE_FLAGS) ||
        !space_read(space, block - HEADER, &moved, sizeof(moved)) ||
        (moved.previous_size & ~1ULL) != block - HEADER - start ||
        (moved.head & SIZE_FLAGS) != IS_MAPPED)
        return false;
    *chunk = moved;
    return true;
}

/* memalign() moves the header, and leaves the first to go stale. Returns the one in force. */
static uint64_t find_mapped_header(struct space *space, struct range rest, struct chunk *chunk)
{
    for (uint64_t alignment = 32; alignment <= MAX_ALIGNMENT; alignment *= 2) {
        uint64_t block = align_up(rest.start + MIN_CHUNK, alignment);

        if (read_moved_header(space, rest.start, block, chunk))
            return block - HEADER;
    }
    /* mremap() keeps no alignment beyond a page's, but the pages in front stay untouched. */
    uint64_t first_page_end = rest.start + PAGE_BYTES;
    uint64_t block =
        space_next_resident(space, (struct range){first_page_end, rest.end}) + PAGE_BYTES;

    return read_moved_header(space, rest.start, block, chunk) ? block - HEADER : rest.start;
}

/* Returns the chunk's end, or 0 if no such chunk begins at `rest.start`. */
static uint64_t add_mapped_chunk(struct search *search, struct range rest, struct chunk chunk)
{
    struct walk *walk = search->walk;
    uint64_t at = find_mapped_header(walk->space, rest, &chunk), size = chunk.head & ~SIZE_FLAGS;
    /* Later releases leave the header out of the size. */
    uint64_t end = at + size + ((at + size) % PAGE_BYTES ? HEADER : 0);

    if (end % PAGE_BYTES || end <= at + HEADER || end > rest.end)
        return 0;
    sink_cover(walk->sink, (struct range){rest.start, end});
    if (caches_leave_in_use(walk, at, &chunk))
        sink_add_block(walk->sink, (struct range){at + HEADER, end}, CHUNK_OVERHEAD);
    search->found.chunks++;
    search->found.bytes += (int64_t)(end - rest.start);
    return end;
}

static uint64_t add_main_segment(struct search *search, struct range rest)
{
    struct segment segment = {ANY_MAIN_ARENA, rest.start, rest, false};
    uint64_t end = chunks_begin(search->walk, segment) ? chunks_walk(search->walk, segment) : 0;

    search->main_bytes -= end ? (int64_t)(end - rest.start) : 0;
    return end;
}

static void search_range(void *data, struct range rest)
{
    struct search *search = data;
    struct space *space = search->walk->space;

    while ((rest.start = space_next_aligned(space, rest, PAGE_BYTES)) < rest.end &&
           !space_is_exhausted(space)) {
        struct chunk chunk;
        uint64_t end = 0;

        space_read(space, rest.start, &chunk, sizeof(chunk));
        if (chunk.previous_size <= 1 && (chunk.head & SIZE_FLAGS) == IS_MAPPED)
            end = add_mapped_chunk(search, rest, chunk);
        else if (search->main_bytes > 0 && !chunk.previous_size &&
                 (chunk.head & SIZE_FLAGS) == PREVIOUS_IN_USE)
            end = add_main_segment(search, rest);
        rest.start = end ? end : rest.start + PAGE_BYTES;
    }
}

/* madvise() and mprotect() can split a block's mapping, so neighbours are joined. */
static void search_mappings(struct search *search)
{
    struct walk *walk = search->walk;
    g_autoptr(GArray) anonymous = ARRAY_OF(struct range);

    ranges_sort(walk->sink->covered);

    g_autoptr(GArray) known = g_array_copy(walk->sink->covered);

    FOR_EACH (const struct vma, mapping, space_mappings(walk->space))
        if (mapping->is_anonymous)
            ranges_add(anonymous, mapping->range);
    FOR_EACH (const struct range, range, anonymous)
        ranges_visit_gaps(known, *range, search_range, search);
}

/* `main_bytes` is what the main arenas have outside the heap of brk(). */
static void walk_mappings(struct walk *walk, int64_t main_bytes)
{
    struct search search = {walk, main_bytes, {0}};
    struct mapped_total least, now;
    bool has_accounts = arenas_count_mapped(walk, &least);

    for (int i = 0; i < TRIES; i++) {
        /* Without accounts, there may be chunks all the same. */
        if (search.main_bytes <= 0 && (has_accounts ? search.found.chunks >= least.chunks : i > 0))
            break;
        if (i && !space_refresh(walk->space))
            break;
        search_mappings(&search);
        space_drop_cache(walk->space);
        if (has_accounts && arenas_count_mapped(walk, &now))
            least =
                (struct mapped_total){MIN(least.chunks, now.chunks), MIN(least.bytes, now.bytes)};
    }
    walk->sink->usage.missing += MAX(search.main_bytes, 0);
    if (has_accounts && (search.found.chunks < least.chunks || arenas_count_bytes_exactly(walk))) {
        walk->sink->usage.missing += MAX(least.bytes - search.found.bytes, 0);
        walk->sink->usage.missing_mapped += MAX(least.bytes - search.found.bytes, 0);
    }
}

/* Returns the bytes of the main arenas that lie elsewhere. */
static int64_t walk_main_arenas(struct walk *walk)
{
    int64_t elsewhere = 0;
    bool has_walked_break = false;

    FOR_EACH (const struct main_arena, main, walk->mains) {
        struct range heap = find_contiguous_heap(walk, main->address);

        /* An arena's pointer to a free chunk also points into the last word of the block before. */
        ranges_add(walk->sink->covered,
                   (struct range){main->address, arena_end(walk, main->address)});
        if (heap.start && !has_walked_break)
            walk_break(walk, heap, true);
        else
            elsewhere += arena_size(walk, main->address);
        has_walked_break |= heap.start != 0;
    }
    if (elsewhere && !has_walked_break)
        elsewhere -= walk_break(walk, find_named_heap(walk->space), false);
    return elsewhere;
}

void glibc_walk(struct walk *walk)
{
    caches_note_fast_bins(walk);

    int64_t elsewhere = walk_main_arenas(walk);

    FOR_EACH (const uint64_t, arena, walk->others)
        walk_other_arena(walk, *arena);
    walk_mappings(walk, elsewhere);
}
