#include "snapshot/blocks.h"

#include "snapshot/glibc.h"
#include "snapshot/jemalloc.h"
#include "snapshot/python/pools.h"
#include "snapshot/ranges.h"
#include "snapshot/roots.h"

static void add_chunk(void *data, struct range block)
{
    struct scan *scan = data;
    const struct range *listed =
        scan->listed ? last_starting_by(scan->listed, block.end - 1) : NULL;

    /* The profile knows the size that was asked for. */
    if (!listed || listed->start < block.start)
        graph_add(scan->graph,
                  (struct series){block.start, block.end - block.start, 1, .gap = CHUNK_OVERHEAD},
                  KIND_NATIVE, scan->request->has_older_blocks ? NODE_OLDER : 0);
}

/* Those in Python's pools are nodes already. */
static void add_listed(struct scan *scan)
{
    guint size = g_array_get_element_size(scan->listed);

    for (guint i = 0; i < scan->listed->len; i++) {
        const struct range *block = (const void *)(scan->listed->data + (size_t)i * size);
        uint64_t bytes = block->end - block->start;

        if (!ranges_contain(scan->covered, block->start))
            graph_add(scan->graph, (struct series){block->start, bytes, 1, .gap = -bytes % 8},
                      KIND_NATIVE, 0);
    }
}

static void count_stack(void *data, struct range range)
{
    struct scan *scan = data;

    scan->areas[AREA_STACK] += space_resident_in(scan->space, range);
}

/* The kernel's figures are the whole. Ours may exceed them by zero pages, or by what changed. */
static void account(struct scan *scan)
{
    static const enum area parts[] = {AREA_PYTHON, AREA_PYTHON_FREE, AREA_STACK, AREA_MALLOC_FREE,
                                      AREA_MALLOC};
    int64_t *areas = scan->areas;

    FOR_EACH (const struct vma, mapping, space_mappings(scan->space)) {
        areas[mapping->is_shared      ? AREA_SHARED
              : mapping->is_anonymous ? AREA_ANONYMOUS
                                      : AREA_FILE] += mapping->resident;
        if (mapping->is_stack)
            ranges_visit_gaps(scan->covered, mapping->range, count_stack, scan);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        areas[parts[i]] = MIN(areas[parts[i]], areas[AREA_ANONYMOUS]);
        areas[AREA_ANONYMOUS] -= areas[parts[i]];
    }
}

void blocks_list(struct scan *scan)
{
    const struct scan_request *request = scan->request;

    if (request->list_blocks)
        g_array_sort(scan->listed = request->list_blocks(request->data), compare_starts);
    if (scan->python_file && !scan->python_problem)
        pools_list(scan);
    ranges_sort(scan->covered);
    if (scan->listed)
        add_listed(scan);

    struct glibc_heap heap = glibc_walk(scan->space, scan->files, scan->covered, add_chunk, scan);

    scan->has_glibc_heap = heap.is_found;
    scan->torn_bytes += heap.skipped;
    scan->areas[AREA_MALLOC] = heap.resident_in_use;
    scan->areas[AREA_MALLOC_FREE] = heap.resident_free;
    account(scan);
    graph_sort(scan->graph);
}

void blocks_cover(struct scan *scan)
{
    g_autoptr(GArray) more = ARRAY_OF(struct range);

    FOR_EACH (const struct series, series, scan->graph->series)
        if (!ranges_contain(scan->covered, series->start))
            ranges_add(more, (struct range){series->start, block_in(series, series->count).start});
    if (g_strcmp0(scan->other_allocator, "jemalloc") == 0)
        jemalloc_cover_records(scan->space, more);
    g_array_append_vals(scan->covered, more->data, more->len);
    ranges_sort(scan->covered);
}

struct newer {
    struct scan *scan;
    uint32_t label;
};

static void claim_if_newer(void *data, struct range block)
{
    const struct newer *newer = data;
    struct range known;

    if (graph_find(newer->scan->graph, block.start, &known) == NO_NODE ||
        known.start != block.start)
        roots_claim_range(newer->scan, block, newer->label);
}

void blocks_claim_from_newer(struct scan *scan, uint32_t label)
{
    g_autoptr(GArray) covered = ARRAY_OF(struct range);

    glibc_walk(scan->space, scan->files, covered, claim_if_newer, &(struct newer){scan, label});
}
