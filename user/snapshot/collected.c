#include "snapshot/collected.h"

#include "binary/elf/runtimes.h"
#include "runtime/java/hotspot.h"
#include "target/memory/ranges.h"

#define GO_ARENA_BYTES (64ULL << 20)
#define JULIA_BLOCK_BYTES (64ULL << 20)
#define V8_PAGE_BYTES (256ULL << 10)
#define V8_MAX_HEADER 65536
#define V8_HEADER_WORDS 16

static void add_range(void *ranges, struct range range)
{
    ranges_add(ranges, range);
}

static void add_uncovered(struct scan *scan, struct range range)
{
    ranges_visit_gaps(scan->covered, range, add_range, scan->collected_ranges);
}

/* Go reserves whole arenas, far from any other mapping. */
static void find_go(struct scan *scan)
{
    g_autoptr(GArray) joined = ARRAY_OF(struct range);

    FOR_EACH (const struct vma, mapping, space_mappings(scan->space))
        if (mapping->is_anonymous)
            ranges_add(joined, mapping->range);
    FOR_EACH (const struct range, range, joined)
        if ((range->start | range->end) % GO_ARENA_BYTES == 0)
            add_uncovered(scan, *range);
}

/* The pages of small objects. Larger objects are blocks of malloc's. */
static void find_julia(struct scan *scan)
{
    FOR_EACH (const struct vma, mapping, space_mappings(scan->space))
        if (mapping->is_anonymous && mapping->is_writable && mapping->is_unreserved &&
            mapping->range.end - mapping->range.start >= JULIA_BLOCK_BYTES &&
            !scan->unwalked_allocator)
            add_uncovered(scan, mapping->range);
}

/* The end of the V8 page at `page`, if the record at `header` has its size and its area; or 0. */
static uint64_t v8_page_end(struct space *space, uint64_t page, uint64_t header)
{
    uint64_t words[V8_HEADER_WORDS], size = 0;
    bool has_start = false;

    if (!space_read(space, header, words, sizeof(words)))
        return 0;
    for (int i = 0; i < V8_HEADER_WORDS; i++) {
        has_start |= words[i] > page && words[i] - page < V8_MAX_HEADER;
        for (int k = 0; k < V8_HEADER_WORDS; k++)
            if (words[k] && words[k] % PAGE_BYTES == 0 && words[k] >> 36 == 0 &&
                words[i] > page + PAGE_BYTES && page + words[k] - words[i] <= 2 * PAGE_BYTES)
                size = words[k];
    }
    return has_start && size ? page + size : 0;
}

/* A page begins with its record or, in later versions, with flags and that record's address. */
static void find_v8_pages(void *data, struct range rest)
{
    struct scan *scan = data;

    while ((rest.start = space_next_aligned(scan->space, rest, V8_PAGE_BYTES)) < rest.end) {
        uint64_t end = v8_page_end(scan->space, rest.start, rest.start);

        if (!end)
            end = v8_page_end(scan->space, rest.start, space_word(scan->space, rest.start + 8));
        ranges_add(scan->collected_ranges, (struct range){rest.start, MIN(end, rest.end)});
        rest.start = MAX(end, rest.start + V8_PAGE_BYTES);
    }
}

static void find_v8(struct scan *scan)
{
    FOR_EACH (const struct vma, mapping, space_mappings(scan->space))
        if (mapping->is_anonymous && mapping->resident)
            ranges_visit_gaps(scan->covered, mapping->range, find_v8_pages, scan);
}

/* ZGC reserves nothing up front, and maps a file in memory. */
static void find_java(struct scan *scan, const struct loaded_file *library)
{
    add_uncovered(scan, hotspot_heap((struct hotspot_library){scan->request->thread,
                                                              library->binary, library->bias}));
    FOR_EACH (const struct vma, mapping, space_mappings(scan->space))
        if (g_str_has_prefix(mapping->path, "/memfd:java_heap"))
            add_uncovered(scan, mapping->range);
}

static bool may_have_collector(const struct loaded_file *file)
{
    return file->is_program ||
           g_regex_match_simple("^lib(jvm|julia-internal|node|v8)", file->name, G_REGEX_RAW, 0);
}

void collected_find(struct scan *scan)
{
    FOR_EACH (struct loaded_file, file, scan->files) {
        struct binary *binary =
            !scan->collected && may_have_collector(file) ? file_binary(scan->space, file) : NULL;

        if (!binary || !(scan->collected = binary_collected_heap(binary, file->name)))
            continue;
        if (scan->collected == &java_heap)
            find_java(scan, file);
        else
            (scan->collected == &go_heap      ? find_go
             : scan->collected == &julia_heap ? find_julia
                                              : find_v8)(scan);
    }
    ranges_sort(scan->collected_ranges);
}
