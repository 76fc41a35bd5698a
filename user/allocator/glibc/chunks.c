#include "allocator/glibc/chunks.h"

#include "allocator/glibc/arenas.h"
#include "allocator/glibc/caches.h"
#include "processor.h"

#define TRIES 3
#define CHAIN_TO_TRUST 8
#define FREE_CHUNK_LINKS 48 /* with its header */

/* The chunk's size, or 0 unless it and the next one agree that it is one. */
static uint64_t read_chunk(struct space *space, struct range rest, struct chunk *chunk,
                           bool *is_free)
{
    struct chunk next;

    space_read(space, rest.start, chunk, sizeof(*chunk));

    uint64_t size = chunk->head & ~SIZE_FLAGS;

    if (size < MIN_CHUNK || size % 16 || chunk->head & IS_MAPPED ||
        size > rest.end - rest.start - HEADER ||
        !space_read(space, rest.start + size, &next, HEADER))
        return 0;
    *is_free = !(next.head & PREVIOUS_IN_USE);
    return *is_free && next.previous_size != size ? 0 : size;
}

struct range chunks_block_at(struct space *space, uint64_t address)
{
    struct range rest = {address - HEADER, 1ULL << ADDRESS_BITS};
    struct chunk chunk;
    bool is_free = true;

    if (address % 16 || rest.start >= rest.end)
        return (struct range){0};
    uint64_t size = read_chunk(space, rest, &chunk, &is_free);
    uint64_t mapped_end = align_up(rest.start + (chunk.head & ~SIZE_FLAGS), PAGE_BYTES);

    if ((chunk.head & SIZE_FLAGS) == IS_MAPPED && address < mapped_end && mapped_end < rest.end &&
        (rest.start - (chunk.previous_size & ~1ULL)) % PAGE_BYTES == 0)
        return (struct range){address, mapped_end};
    /* The end of a text can pass for a size, but text seldom leads to a second one. */
    if (!size || is_free || space_word(space, address + size - CHUNK_OVERHEAD) >> ADDRESS_BITS)
        return (struct range){0};
    return (struct range){address, address + size - CHUNK_OVERHEAD};
}

static bool is_top(const struct walk *walk, uint64_t arena, uint64_t address)
{
    FOR_EACH (const struct main_arena, main, walk->mains)
        if (arena == ANY_MAIN_ARENA && arena_top(walk, main->address) == address)
            return true;
    return arena != ANY_MAIN_ARENA && arena_top(walk, arena) == address;
}

/*
 * A segment ends in the top chunk, or in a fence of two or three tiny ones once its arena has moved
 * on. Returns its end if the first of `segment.chunks` is one of those; or else 0.
 */
static uint64_t end_here(const struct walk *walk, const struct segment *segment, uint64_t head)
{
    struct range rest = segment->chunks;
    uint64_t size = head & ~SIZE_FLAGS, left = rest.end - rest.start;
    uint64_t page_end = align_up(rest.start + HEADER, PAGE_BYTES);

    if (segment->is_end_known && (left <= MIN_CHUNK + HEADER || size == left))
        return rest.end;
    if (size == HEADER && page_end - rest.start <= MIN_CHUNK + HEADER)
        return MIN(page_end, rest.end);
    if (!is_top(walk, segment->arena, rest.start))
        return 0;
    return segment->is_end_known ? rest.end : size <= left ? rest.start + size : page_end;
}

/* Returns the first chunk's size. If it is no ordinary chunk, returns 0 and may set `end`. */
static uint64_t step(struct walk *walk, const struct segment *segment, struct chunk *chunk,
                     bool *is_free, uint64_t *end)
{
    uint64_t size = read_chunk(walk->space, segment->chunks, chunk, is_free);

    /* Whatever is mapped after the top chunk can pass for its neighbour. */
    *end = !size || (!segment->is_end_known && (segment->chunks.start + size) % PAGE_BYTES == 0)
               ? end_here(walk, segment, chunk->head)
               : 0;
    return *end ? 0 : size;
}

bool chunks_begin(struct walk *walk, struct segment segment)
{
    struct chunk chunk;
    bool is_free;
    uint64_t end;

    for (int i = 0; i < CHAIN_TO_TRUST; i++) {
        uint64_t size = step(walk, &segment, &chunk, &is_free, &end);

        if (!size)
            return end && chunk.head >= (i ? HEADER : MIN_CHUNK);
        segment.chunks.start += size;
    }
    return true;
}

uint64_t chunks_find(struct walk *walk, struct segment segment)
{
    struct range *rest = &segment.chunks;

    for (rest->start = align_up(rest->start, 16);
         (rest->start = space_next_resident(walk->space, *rest)) + HEADER < rest->end &&
         !space_is_exhausted(walk->space);
         rest->start += 16)
        if (chunks_begin(walk, segment))
            return rest->start;
    return rest->end;
}

static void add_free(struct walk *walk, struct range chunk)
{
    walk->sink->usage.trimmable += space_resident_in(
        walk->space, (struct range){align_up(chunk.start + FREE_CHUNK_LINKS, PAGE_BYTES),
                                    chunk.end & ~(PAGE_BYTES - 1)});
}

/* The block that has taken the top chunk's place, if the heap has grown for it; or else empty. */
static struct range block_past_end(const struct walk *walk, const struct segment *segment)
{
    struct range block = chunks_block_at(walk->space, segment->chunks.start + HEADER);
    uint64_t arena = segment->arena == ANY_MAIN_ARENA
                         ? g_array_index(walk->mains, struct main_arena, 0).address
                         : segment->arena;

    return segment->is_end_known && block.end + HEADER > segment->chunks.end &&
                   block.end - CHUNK_OVERHEAD <= arena_top(walk, arena) &&
                   !(space_word(walk->space, segment->chunks.start + 8) & IS_MAPPED)
               ? block
               : (struct range){0};
}

uint64_t chunks_walk(struct walk *walk, struct segment segment)
{
    struct range *rest = &segment.chunks;
    uint64_t end = 0;

    for (int failures = 0; !end && rest->start + HEADER < rest->end;) {
        struct chunk chunk;
        struct range grown;
        bool is_free = false;
        uint64_t at = rest->start, size = step(walk, &segment, &chunk, &is_free, &end);

        if (size) {
            if (is_free)
                add_free(walk, (struct range){at, at + size});
            else if (caches_leave_in_use(walk, at, &chunk))
                sink_add_block(walk->sink,
                               (struct range){at + HEADER, at + HEADER + size - CHUNK_OVERHEAD},
                               CHUNK_OVERHEAD);
            rest->start += size;
            failures = 0;
        } else if (end) {
            /* malloc_trim() leaves the top chunks of other arenas alone. */
            if (is_top(walk, ANY_MAIN_ARENA, at))
                add_free(walk, (struct range){at, end});
        } else if ((grown = block_past_end(walk, &segment)).end) {
            sink_add_block(walk->sink, grown, CHUNK_OVERHEAD);
            end = grown.end - CHUNK_OVERHEAD;
        } else if (++failures < TRIES) {
            space_drop_cache(walk->space);
        } else {
            /* Damage, or a change under way. */
            sink_cover(walk->sink, (struct range){segment.start, at});
            rest->start += 16;
            segment.start = rest->start = chunks_find(walk, segment);
            walk->sink->usage.missing += (int64_t)(segment.start - at);
        }
    }
    end = end ? end : rest->end;
    sink_cover(walk->sink, (struct range){segment.start, end});
    return end;
}
