#include "graph/object_marks.h"

void object_set_mark(struct trace *trace, uint32_t node, enum object_mark mark)
{
    bits_add(trace->object_marks, (size_t)node * MARK_COUNT + mark);
}

bool object_has_mark(const struct trace *trace, uint32_t node, enum object_mark mark)
{
    return trace->object_marks && bits_have(trace->object_marks, (size_t)node * MARK_COUNT + mark);
}

static void count_references(const struct graph *graph, int sure_change, int guess_change)
{
    FOR_EACH (const struct node, node, graph->nodes) {
        if (!node->edges || (node->flags & (NODE_OBJECT | NODE_NAMESPACE)) != NODE_OBJECT)
            continue;
        FOR_EACH_EDGE (edge, graph, INDEX_OF(node))
            if (graph_node(graph, edge.to)->flags & NODE_OBJECT)
                graph_node(graph, edge.to)->references +=
                    edge.is_guess ? guess_change : sure_change;
    }
}

static void mark_by_count(struct trace *trace, int least, int most, enum object_mark mark)
{
    FOR_EACH (const struct node, node, trace->graph->nodes)
        if (node->flags & NODE_OBJECT && node->references >= least && node->references <= most)
            object_set_mark(trace, INDEX_OF(node), mark);
}

void object_marks_begin(struct trace *trace)
{
    const struct graph *graph = trace->graph;

    trace->object_marks = bits_new((size_t)graph->nodes->len * MARK_COUNT);
    mark_by_count(trace, 1, 1, MARK_HELD_ONCE);
    count_references(graph, -1, 0);
    mark_by_count(trace, INT_MIN, 0, MARK_ACCOUNTED);
    count_references(graph, 0, -1);
    mark_by_count(trace, 1, INT_MAX, MARK_HELD_NATIVELY);
    count_references(graph, 1, 1);
}
