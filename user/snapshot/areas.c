#include "snapshot/areas.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "profile/collected_heap.h"
#include "snapshot/stacks.h"
#include "target/memory/overlap.h"

/* Resident bytes of the runtime's pools, or of the native heaps. */
struct heap_figures {
    int64_t in_use, whole;
};

struct division {
    const struct scan *scan;
    const struct page_sets *pages;
    const GArray *repeated; /* to leave out; or NULL */
    int64_t *areas;
};

static int64_t resident_in(const struct division *division, struct range range)
{
    return overlap_of(division->pages->counted, range) +
           (division->repeated ? 0 : overlap_of(division->pages->repeated, range));
}

struct outside {
    const struct division *division;
    int64_t resident;
};

static void count_outside(void *data, struct range range)
{
    struct outside *outside = data;

    outside->resident += resident_in(outside->division, range);
}

static int64_t resident_outside(const struct division *division, const GArray *set,
                                struct range range)
{
    struct outside outside = {division, 0};

    ranges_visit_gaps(set, range, count_outside, &outside);
    return outside.resident;
}

/* As RssShmem counts it. A shared mapping of any other file is a part of the page cache. */
static bool is_shared_memory(const struct space *space, const struct vma *mapping)
{
    struct statfs system;

    if (!mapping->is_shared || !mapping->resident || mapping->is_on_disk)
        return false;
    int fd = space_open_file(space, mapping);
    bool is_in_memory = fd < 0 || fstatfs(fd, &system) || system.f_type == TMPFS_MAGIC ||
                        system.f_type == HUGETLBFS_MAGIC;

    if (fd >= 0)
        close(fd);
    return is_in_memory;
}

static void add_mapping(const struct division *division, const struct vma *mapping)
{
    const struct scan *scan = division->scan;
    int64_t repeated = overlap_of(division->repeated, mapping->range);
    int64_t resident = MAX(mapping->resident - repeated, 0);
    int64_t lazy = MIN(mapping->lazily_freed, resident), held = resident - lazy, outside = held;

    if (overlap_of(scan->collected_ranges, mapping->range))
        outside = resident_outside(division, scan->collected_ranges, mapping->range);
    outside = MIN(outside, held);
    division->areas[AREA_LAZY_FREE] += lazy;
    division->areas[is_shared_memory(scan->space, mapping) ? AREA_SHARED
                    : mapping->is_anonymous                ? AREA_ANONYMOUS
                                                           : AREA_FILE] += outside;
    if (scan->collected)
        division->areas[scan->collected->area] += held - outside;
}

static int64_t common_bytes(const GArray *set, const GArray *other)
{
    struct overlap overlap = {.set = other};
    int64_t bytes = 0;

    FOR_EACH (const struct range, range, set)
        bytes += overlap_with(&overlap, *range);
    return bytes;
}

static struct range with_header(const struct graph *graph, const struct graph_block *block)
{
    /* The block's `series` is that of the next one. */
    guint series = block->series - (block->index == 0);

    return (struct range){block->range.start -
                              g_array_index(graph->series, struct series, series).gap,
                          block->range.end};
}

static void add_heaps(const struct scan *scan, const GArray *pages, struct heap_figures *pools,
                      struct heap_figures *native)
{
    struct overlap on_pages = {.set = pages}, in_heaps = {.set = scan->heap_ranges};
    struct overlap in_pools = {.set = scan->runtime_ranges};
    int64_t of_pools = common_bytes(scan->runtime_ranges, pages);
    int64_t of_heaps = common_bytes(scan->heap_ranges, pages);

    if (!of_heaps)
        return;
    pools->whole += of_pools;
    native->whole += of_heaps - of_pools;
    FOR_EACH_BLOCK (block, scan->graph)
        if (!(graph_node(scan->graph, block.node)->flags & NODE_FREE) &&
            overlap_with(&in_heaps, block.range))
            (overlap_with(&in_pools, block.range) ? pools : native)->in_use +=
                overlap_with(&on_pages, with_header(scan->graph, &block));
}

/* Such pages look like free memory of the heaps. /proc tells only how many each mapping has. */
static int64_t lazily_freed_in_heaps(const struct division *division)
{
    const struct scan *scan = division->scan;
    int64_t bytes = 0;

    FOR_EACH (const struct vma, mapping, space_mappings(scan->space)) {
        if (!mapping->lazily_freed)
            continue;
        int64_t in_heaps = resident_in(division, mapping->range) -
                           resident_outside(division, scan->heap_ranges, mapping->range);

        bytes += MIN(mapping->lazily_freed, in_heaps);
    }
    return bytes;
}

/* The kernel's figures are the whole. Ours may exceed them by what changed. */
static void take_from_anonymous(const struct division *division, enum area part, int64_t bytes)
{
    division->areas[part] = CLAMP(bytes, 0, division->areas[AREA_ANONYMOUS]);
    division->areas[AREA_ANONYMOUS] -= division->areas[part];
}

static void divide(const struct division *division, struct heap_figures pools,
                   struct heap_figures native)
{
    const struct scan *scan = division->scan;
    const struct object_reader *reader = scan->runtime.reader;
    int64_t stacks = 0;

    FOR_EACH (const struct vma, mapping, space_mappings(scan->space))
        add_mapping(division, mapping);
    FOR_EACH (const struct thread_stack, stack, scan->stacks)
        stacks += resident_outside(division, scan->heap_ranges, stack->range);
    if (reader) {
        take_from_anonymous(division, reader->area, MIN(pools.in_use, pools.whole));
        take_from_anonymous(division, reader->free_area,
                            pools.whole - division->areas[reader->area]);
    }
    take_from_anonymous(division, AREA_STACK, stacks);
    take_from_anonymous(division, AREA_MALLOC, MIN(native.in_use, native.whole));
    take_from_anonymous(division, AREA_MALLOC_FREE,
                        native.whole - division->areas[AREA_MALLOC] -
                            lazily_freed_in_heaps(division));
}

void areas_measure(const struct scan *scan, const struct page_sets *pages, struct memory *memory)
{
    struct heap_figures pools = {0}, native = {0};

    add_heaps(scan, pages->counted, &pools, &native);
    divide(&(struct division){scan, pages, pages->repeated, memory->counted}, pools, native);
    add_heaps(scan, pages->repeated, &pools, &native);
    divide(&(struct division){scan, pages, NULL, memory->areas}, pools, native);
}

static void add_whole_pages(void *set, struct range range)
{
    ranges_add(set,
               (struct range){align_up(range.start, PAGE_BYTES), range.end & ~(PAGE_BYTES - 1)});
}

GArray *areas_unused_pages(const struct scan *scan)
{
    g_autoptr(GArray) used = g_array_copy(scan->runtime_ranges);
    GArray *unused = ARRAY_OF(struct range);
    struct range run = {0};

    FOR_EACH_BLOCK (block, scan->graph) {
        if (graph_node(scan->graph, block.node)->flags & NODE_FREE)
            continue;
        if (block.range.start >= run.end + PAGE_BYTES) {
            ranges_add(used, run);
            run.start = block.range.start;
        }
        run.end = MAX(run.end, block.range.end);
    }
    ranges_add(used, run);
    ranges_sort(used);
    FOR_EACH (const struct range, heap, scan->heap_ranges)
        ranges_visit_gaps(used, *heap, add_whole_pages, unused);
    return unused;
}
