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
