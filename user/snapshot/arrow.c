#include "snapshot/arrow.h"

#define RECORD_CLASS "arrow::PoolBuffer"
#define DATA_TYPE "arrow::Buffer"
#define ALIGNMENT 64

struct buffer_record {
    uint64_t vtable, flags;
    uint64_t data, size, capacity;
};

static void describe_data(struct scan *scan, uint64_t address, uint16_t kind)
{
    struct buffer_record record;
    struct range block;

    space_read(scan->space, address, &record, sizeof(record));

    uint32_t node = graph_find(scan->graph, record.data, &block);

    if (node == NO_NODE || record.data - block.start > ALIGNMENT || record.size > record.capacity ||
        record.capacity % ALIGNMENT || record.capacity > block.end - record.data)
        return;
    if (graph_node(scan->graph, node)->kind == KIND_NATIVE)
        graph_node(scan->graph, node)->kind = kind;
    if (record.capacity < block.end - record.data)
        graph_shorten(scan->graph, node, record.data + record.capacity - block.start);
}

void arrow_shorten_buffers(struct scan *scan)
{
    for (guint kind = 0; kind < scan->graph->kinds->len; kind++) {
        if (g_strcmp0(graph_kind_at(scan->graph, kind)->name, RECORD_CLASS) != 0)
            continue;
        uint16_t data_kind = graph_kind(scan->graph, (struct kind){.name = DATA_TYPE});

        FOR_EACH_BLOCK (block, scan->graph)
            if (graph_node(scan->graph, block.node)->kind == kind)
                describe_data(scan, block.range.start, data_kind);
    }
}
