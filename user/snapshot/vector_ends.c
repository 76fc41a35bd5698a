#include "snapshot/vector_ends.h"

struct neighbour {
    uint32_t node, path;
};

bool vector_ends_at(struct scan *scan, uint64_t start, uint64_t end)
{
    struct range block;
    uint32_t node = graph_find(scan->graph, start, &block);

    if (node == NO_NODE || block.start != start || block.end != end)
        return false;
    /* A profile keeps to the vector's reading, as a leak check must not pass over a lost block. */
    if (scan->listed || node >= scan->linked_nodes)
        return true;
    if (!scan->vector_blocks)
        scan->vector_blocks = bits_new(scan->linked_nodes);
    bits_add(scan->vector_blocks, node);
    return true;
}

static void note_neighbour(struct scan *scan, uint32_t vector, GArray *neighbours)
{
    struct range block = graph_block_of(scan->graph, vector);
    uint32_t next = graph_find(scan->graph, block.end, &block);

    if (next != NO_NODE && is_unclaimed(graph_node(scan->graph, next)) &&
        label_holds(LABEL_POINTER, graph_node(scan->graph, next)))
        g_array_append_vals(neighbours,
                            &(struct neighbour){next, graph_node(scan->graph, vector)->path}, 1);
}

void vector_ends_claim(struct scan *scan)
{
    g_autoptr(GArray) neighbours = ARRAY_OF(struct neighbour);

    /* All are listed before any is claimed, or a row of lost vectors would hold each other. */
    for (uint32_t node = 0; scan->vector_blocks && node < scan->linked_nodes; node++)
        if (bits_have(scan->vector_blocks, node) &&
            graph_node(scan->graph, node)->flags & NODE_CLAIMED)
            note_neighbour(scan, node, neighbours);
    FOR_EACH (const struct neighbour, each, neighbours)
        trace_claim(&scan->trace, each->node,
                    paths_extend(scan->trace.paths, each->path, LABEL_ITEM,
                                 graph_node(scan->graph, each->node)->kind));
    trace_spread(&scan->trace, REACH_ALL);
}
