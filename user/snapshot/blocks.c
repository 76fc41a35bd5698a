#include "snapshot/blocks.h"

#include "runtime/collected.h"
#include "snapshot/root_places.h"
#include "target/memory/ranges.h"

#define MAX_SLACK 48 /* between the size that was asked for and its block's */

struct walking {
    struct scan *scan;
    GArray *met; /* the set of the walked blocks that hold a listed one */
};

static bool has_listed(const struct scan *scan, struct range range)
{
    const struct range *listed =
        scan->listed ? last_starting_by(scan->listed, range.end - 1) : NULL;

    return listed && listed->start >= range.start;
}

static uint16_t flags_of_walked(const struct scan *scan)
{
    return scan->request->has_older_blocks ? NODE_OLDER : 0;
}

static void add_walked(void *data, struct range block, uint16_t gap)
{
    const struct walking *walking = data;
    struct scan *scan = walking->scan;

    /* The profile knows the size that was asked for. */
    if (has_listed(scan, block))
        ranges_add(walking->met, (struct range){block.start, block.end + gap});
    else
        graph_add(scan->graph, (struct series){block.start, block.end - block.start, 1, .gap = gap},
                  KIND_NATIVE, flags_of_walked(scan));
}

/* Free places get no nodes, as a heap may have little else. */
static void add_slab(void *data, const struct slab *slab)
{
    struct scan *scan = ((const struct walking *)data)->scan;

    if (has_listed(scan, (struct range){slab->start, slab_block(slab, slab->count).start})) {
        slab_visit_blocks(slab, add_walked, data);
        return;
    }
    for (uint32_t first = 0, end = 0; first < slab->count; first = ++end) {
        while (end < slab->count && !slab_is_free(slab, end))
            end++;
        if (first < end)
            graph_add(
                scan->graph,
                (struct series){slab_block(slab, first).start, slab->size, .count = end - first},
                KIND_NATIVE, flags_of_walked(scan));
    }
}

/* A profile misses the frees that were inlined. A heap that stands still and is whole shows them.
 */
static bool was_freed_unseen(const struct scan *scan, const GArray *met, uint64_t address)
{
    return scan->request->is_held && !scan->native.missing &&
           ranges_contain(scan->covered, address) && !ranges_contain(met, address);
}

/* The blocks of a runtime's own allocator are nodes already. */
static void add_listed(struct scan *scan, const GArray *met)
{
    guint size = g_array_get_element_size(scan->listed);

    for (guint i = 0; i < scan->listed->len; i++) {
        const struct range *block = (const void *)(scan->listed->data + (size_t)i * size);
        uint64_t bytes = block->end - block->start;

        if (!ranges_contain(scan->runtime_ranges, block->start) &&
            !was_freed_unseen(scan, met, block->start))
            graph_add(scan->graph, (struct series){block->start, bytes, 1, .gap = -bytes % 8},
                      KIND_NATIVE, 0);
    }
}

static void walk_heaps(struct scan *scan)
{
    g_autoptr(GArray) met = ARRAY_OF(struct range);
    struct heap_sink sink = {scan->space, scan->covered, add_walked, &(struct walking){scan, met},
                             .visit_slab = add_slab};

    scan->heaps = heaps_walk(scan->files, &sink);
    scan->unwalked_allocator = heaps_unwalked(scan->heaps);
    scan->native = sink.usage;
    scan->torn_bytes += sink.usage.missing;
    /* A thread may stand between mremap() and the new header. The profile has all other blocks. */
    if (scan->listed && !scan->request->has_older_blocks && scan_may_be_mid_change(scan))
        scan->torn_bytes -= sink.usage.missing_mapped;
    ranges_sort(met);
    if (scan->listed)
        add_listed(scan, met);
}

void blocks_list(struct scan *scan, void *objects)
{
    const struct scan_request *request = scan->request;

    if (request->list_blocks)
        g_array_sort(scan->listed = request->list_blocks(request->data), compare_starts);
    scan->runtime.has_asked_sizes = scan->listed != NULL;
    if (objects)
        scan->runtime.reader->list_blocks(objects);
    ranges_sort(scan->covered);
    scan->runtime_ranges = g_array_copy(scan->covered);
    walk_heaps(scan);
    scan->heap_ranges = g_array_copy(scan->covered);
    graph_sort(scan->graph);
    if (objects)
        scan->runtime.reader->check_blocks(objects);
    scan->collected = collected_find(
        &(struct collected_search){scan->space, scan->files, scan->covered,
                                   scan->unwalked_allocator != NULL, scan->collected_ranges});
}

static void cover_series(const struct scan *scan, const struct series *series, GArray *more)
{
    const struct range *heap = last_starting_by(scan->covered, series->start);

    if (heap && heap->end >= block_in(series, series->count - 1).end)
        return;
    for (uint32_t i = 0; i < series->count; i++) {
        struct range block = block_in(series, i);

        if (!ranges_contain(scan->covered, block.start))
            ranges_add(more, (struct range){block.start, block.end + series->gap});
    }
}

void blocks_cover(struct scan *scan)
{
    g_autoptr(GArray) more = ARRAY_OF(struct range);

    FOR_EACH (const struct series, series, scan->graph->series)
        cover_series(scan, series, more);
    FOR_EACH (struct loaded_file, file, scan->files)
        if (file_is_sampler(scan->space, file))
            ranges_add(more, file->data);
    g_array_append_vals(scan->covered, more->data, more->len);
    ranges_sort(scan->covered);
}

struct newer {
    struct graph *graph;
    GArray *blocks;
};

static void note_if_newer(void *data, struct range block, uint16_t gap G_GNUC_UNUSED)
{
    const struct newer *newer = data;
    struct range known;

    if (graph_find(newer->graph, block.start, &known) == NO_NODE || known.start != block.start ||
        known.end + MAX_SLACK < block.end)
        g_array_append_val(newer->blocks, block);
}

GArray *blocks_list_newer(struct scan *scan)
{
    g_autoptr(GArray) covered = ARRAY_OF(struct range);
    struct newer newer = {scan->graph, ARRAY_OF(struct range)};
    struct heap_sink sink = {scan->space, covered, note_if_newer, .data = &newer};

    heaps_free(heaps_walk(scan->files, &sink));
    g_array_append_vals(scan->covered, covered->data, covered->len);
    ranges_sort(scan->covered);
    return newer.blocks;
}
