#include "graph/object_marks.h"

void object_set_mark(struct trace *trace, uint32_t node, enum object_mark mark)
{
    bits_add(trace->object_marks, (size_t)node * MARK_COUNT + mark);
}

bool object_has_mark(const struct trace *trace, uint32_t node, enum object_mark mark)
{
    return trace->object_marks && bits_have(trace->object_marks, (size_t)node * MARK_COUNT + mark);
}

static void count_references(const struct graph *graph, int change)
{
    FOR_EACH (const struct node, node, graph->nodes) {
        if (!node->edges || (node->flags & (NODE_OBJECT | NODE_NAMESPACE)) != NODE_OBJECT)
            continue;
        FOR_EACH_EDGE (edge, graph, INDEX_OF(node))
            if (graph_node(graph, edge.to)->flags & NODE_OBJECT)
                graph_node(graph, edge.to)->references += change;
    }
}

void object_marks_begin(struct trace *trace)
{
    const struct graph *graph = trace->graph;

    trace->object_marks = bits_new((size_t)graph->nodes->len * MARK_COUNT);
    count_references(graph, -1);
    FOR_EACH (const struct node, node, graph->nodes)
        if (node->flags & NODE_OBJECT && node->references > 0)
            object_set_mark(trace, INDEX_OF(node), MARK_HELD_NATIVELY);
    count_references(graph, 1);
}
