#include "runtime/collected.h"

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

static void add_uncovered(struct collected_search *search, struct range range)
{
    ranges_visit_gaps(search->covered, range, add_range, search->found);
}

/* Go reserves whole arenas, far from any other mapping. */
static void find_go(struct collected_search *search)
{
    g_autoptr(GArray) joined = ARRAY_OF(struct range);

    FOR_EACH (const struct vma, mapping, space_mappings(search->space))
        if (mapping->is_anonymous)
            ranges_add(joined, mapping->range);
    FOR_EACH (const struct range, range, joined)
        if ((range->start | range->end) % GO_ARENA_BYTES == 0)
            add_uncovered(search, *range);
}

/* The pages of small objects. Larger objects are blocks of malloc's. */
static void find_julia(struct collected_search *search)
{
    FOR_EACH (const struct vma, mapping, space_mappings(search->space))
        if (mapping->is_anonymous && mapping->is_writable && mapping->is_unreserved &&
            mapping->range.end - mapping->range.start >= JULIA_BLOCK_BYTES &&
            !search->has_unwalked_allocator)
            add_uncovered(search, mapping->range);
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
    struct collected_search *search = data;

    while ((rest.start = space_next_aligned(search->space, rest, V8_PAGE_BYTES)) < rest.end) {
        uint64_t end = v8_page_end(search->space, rest.start, rest.start);

        if (!end)
            end = v8_page_end(search->space, rest.start, space_word(search->space, rest.start + 8));
        ranges_add(search->found, (struct range){rest.start, MIN(end, rest.end)});
        rest.start = MAX(end, rest.start + V8_PAGE_BYTES);
    }
}

static void find_v8(struct collected_search *search)
{
    FOR_EACH (const struct vma, mapping, space_mappings(search->space))
        if (mapping->is_anonymous && mapping->resident)
            ranges_visit_gaps(search->covered, mapping->range, find_v8_pages, search);
}

/* ZGC reserves nothing up front, and maps a file in memory. */
static void find_java(struct collected_search *search, const struct loaded_file *library)
{
    add_uncovered(search, hotspot_heap((struct hotspot_library){space_thread(search->space),
                                                                library->binary, library->bias}));
    FOR_EACH (const struct vma, mapping, space_mappings(search->space))
        if (g_str_has_prefix(mapping->path, "/memfd:java_heap"))
            add_uncovered(search, mapping->range);
}

static bool may_have_collector(const struct loaded_file *file)
{
    return file->is_program ||
           g_regex_match_simple("^lib(jvm|julia-internal|node|v8)", file->name, G_REGEX_RAW, 0);
}

const struct collected_heap *collected_find(struct collected_search *search)
{
    FOR_EACH (struct loaded_file, file, search->files) {
        struct binary *binary = may_have_collector(file) ? file_binary(search->space, file) : NULL;
        const struct collected_heap *heap =
            binary ? binary_collected_heap(binary, file->name) : NULL;

        if (!heap)
            continue;
        if (heap == &java_heap)
            find_java(search, file);
        else
            (heap == &go_heap ? find_go : heap == &julia_heap ? find_julia : find_v8)(search);
        ranges_sort(search->found);
        return heap;
    }
    return NULL;
}
