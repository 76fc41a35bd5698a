#include "snapshot/areas.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "profile/collected_heap.h"
#include "snapshot/stacks.h"
#include "target/memory/ranges.h"

static void count_stack(void *data, struct range range)
{
    struct scan *scan = data;

    scan->areas[AREA_STACK] += space_resident_in(scan->space, range);
}

struct outside {
    struct space *space;
    const struct vma *mapping;
    int64_t resident;
};

static void count_outside(void *data, struct range range)
{
    struct outside *outside = data;
    const struct vma *mapping = outside->mapping;

    outside->resident += range.end - range.start == mapping->range.end - mapping->range.start
                             ? mapping->resident
                             : space_resident_in(outside->space, range);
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

static void add_mapping(struct scan *scan, const struct vma *mapping)
{
    struct outside outside = {scan->space, mapping, 0};
    int64_t lazy = MIN(mapping->lazily_freed, mapping->resident), held = mapping->resident - lazy;

    ranges_visit_gaps(scan->collected_ranges, mapping->range, count_outside, &outside);
    outside.resident = MIN(outside.resident, held);
    scan->areas[AREA_LAZY_FREE] += lazy;
    scan->areas[is_shared_memory(scan->space, mapping) ? AREA_SHARED
                : mapping->is_anonymous                ? AREA_ANONYMOUS
                                                       : AREA_FILE] += outside.resident;
    if (scan->collected)
        scan->areas[scan->collected->area] += held - outside.resident;
}

/* The kernel's figures are the whole. Ours may exceed them by zero pages, or by what changed. */
static void take_from_anonymous(struct scan *scan, enum area part)
{
    scan->areas[part] = MIN(scan->areas[part], scan->areas[AREA_ANONYMOUS]);
    scan->areas[AREA_ANONYMOUS] -= scan->areas[part];
}

void areas_complete(struct scan *scan)
{
    FOR_EACH (const struct vma, mapping, space_mappings(scan->space))
        add_mapping(scan, mapping);
    FOR_EACH (const struct thread_stack, stack, scan->stacks)
        ranges_visit_gaps(scan->covered, stack->range, count_stack, scan);
    if (scan->runtime.reader) {
        take_from_anonymous(scan, scan->runtime.reader->area);
        take_from_anonymous(scan, scan->runtime.reader->free_area);
    }
    take_from_anonymous(scan, AREA_STACK);
    take_from_anonymous(scan, AREA_MALLOC_FREE);
    take_from_anonymous(scan, AREA_MALLOC);
}
