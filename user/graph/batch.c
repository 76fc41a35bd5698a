#include "graph/batch.h"

#define FETCHED_EDGES 4

static void fetch_node(const struct trace *trace, uint32_t node)
{
    prefetch(graph_node(trace->graph, node));
    prefetch(graph_group(trace->graph, node));
    if (node < trace->depths.count)
        prefetch(&trace->depths.pairs[node / 2]);
}

void batch_fetch(const struct trace *trace, const uint32_t *nodes, guint count)
{
    struct edge_cursor lists[TRACE_BATCH];
    uint32_t label;

    for (guint i = 0; i < count; i++)
        fetch_node(trace, nodes[i]);
    for (guint i = 0; i < count; i++) {
        lists[i] = graph_first_edge(trace->graph, nodes[i]);
        prefetch(lists[i].next);
    }
    for (guint i = 0; i < count; i++)
        while (lists[i].next && lists[i].count < FETCHED_EDGES)
            fetch_node(trace, edges_read(&lists[i], &label));
}

guint batch_take_peers(struct trace *trace, uint32_t *batch)
{
    guint count = 0;

    while (count < TRACE_BATCH && trace->peers->len)
        batch[count++] = pop_node(trace->peers);
    if (count > 2)
        batch_fetch(trace, batch, count);
    return count;
}
