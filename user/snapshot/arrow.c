#include "snapshot/arrow.h"

#define RECORD_CLASS "arrow::PoolBuffer"
#define ALIGNMENT 64

struct buffer_record {
    uint64_t vtable, flags;
    uint64_t data, size, capacity;
};

static void shorten(struct scan *scan, uint64_t address)
{
    struct buffer_record record;
    struct range block;

    space_read(scan->space, address, &record, sizeof(record));

    uint32_t node = graph_find(scan->graph, record.data, &block);

    if (node != NO_NODE && record.data - block.start <= ALIGNMENT &&
        record.size <= record.capacity && record.capacity % ALIGNMENT == 0 &&
        record.capacity < block.end - record.data)
        graph_shorten(scan->graph, node, record.data + record.capacity - block.start);
}

void arrow_shorten_buffers(struct scan *scan)
{
    FOR_EACH (const struct kind, kind, scan->graph->kinds) {
        if (g_strcmp0(kind->name, RECORD_CLASS) != 0)
            continue;
        FOR_EACH_BLOCK (block, scan->graph)
            if (graph_node(scan->graph, block.node)->kind == INDEX_OF(kind))
                shorten(scan, block.range.start);
    }
}
