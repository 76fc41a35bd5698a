#include "allocator/walker.h"

void sink_cover(struct heap_sink *sink, struct range range)
{
    ranges_add(sink->covered, range);
}

void sink_add_block(struct heap_sink *sink, struct range block, uint16_t header)
{
    sink->visit(sink->data, block, header);
}

void slab_visit_blocks(const struct slab *slab, block_visitor *visit, void *data)
{
    for (uint32_t i = 0; i < slab->count; i++)
        if (!slab_is_free(slab, i))
            visit(data, slab_block(slab, i), 0);
}

void sink_add_slab(struct heap_sink *sink, const struct slab *slab)
{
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
