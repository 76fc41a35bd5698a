#include "allocator/walker.h"

void sink_cover(struct heap_sink *sink, struct range range)
{
    ranges_add(sink->covered, range);
    sink->usage.resident_free += space_resident_in(sink->space, range);
}

void sink_add_block(struct heap_sink *sink, struct range block, uint16_t header)
{
    int64_t resident =
        space_resident_in(sink->space, (struct range){block.start - header, block.end});

    sink->usage.resident_in_use += resident;
    sink->usage.resident_free -= resident;
    sink->visit(sink->data, block, header);
}

void slab_visit_blocks(const struct slab *slab, block_visitor *visit, void *data)
{
    for (uint32_t i = 0; i < slab->count; i++)
        if (!slab_is_free(slab, i))
            visit(data, slab_block(slab, i), 0);
}

static uint32_t count_in_use(const struct slab *slab)
{
    uint32_t count = 0;

    for (uint32_t i = 0; i < slab->count; i += 64)
        count += __builtin_popcountll(~slab->free[i / 64] << (64 - MIN(slab->count - i, 64)));
    return count;
}

static int64_t resident_in_use(struct space *space, const struct slab *slab, uint32_t in_use)
{
    struct range whole = {slab->start, slab_block(slab, slab->count).start};
    int64_t resident = 0;

    if (space_resident_in(space, whole) == (int64_t)(whole.end - whole.start))
        return (int64_t)(in_use * slab->size);
    for (uint32_t first = 0, end = 0; first < slab->count; first = ++end) {
        while (end < slab->count && !slab_is_free(slab, end))
            end++;
        resident += space_resident_in(
            space, (struct range){slab_block(slab, first).start, slab_block(slab, end).start});
    }
    return resident;
}

void sink_add_slab(struct heap_sink *sink, const struct slab *slab)
{
    uint32_t in_use = count_in_use(slab);

    if (!in_use)
        return;
    int64_t resident = resident_in_use(sink->space, slab, in_use);

    sink->usage.resident_in_use += resident;
    sink->usage.resident_free -= resident;
    if (sink->visit_slab)
        sink->visit_slab(sink->data, slab);
    else
        slab_visit_blocks(slab, sink->visit, sink->data);
}

void search_aligned(struct space *space, uint64_t unit, void (*visit)(void *data, uint64_t address),
                    void *data)
{
    FOR_EACH (const struct vma, mapping, space_mappings(space))
        for (struct range rest = mapping->range;
             mapping->is_anonymous && mapping->resident &&
             (rest.start = space_next_aligned(space, rest, unit)) < rest.end;
             rest.start += unit)
            visit(data, rest.start);
}
