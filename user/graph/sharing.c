#include "graph/sharing.h"

/* A container with two names is one holder, and so is a class or a module that many refer to. */
static bool may_be_shared(const struct trace *trace, const struct node *node)
{
    const struct path *path = paths_get(trace->paths, node->path);

    return node->flags & (NODE_OBJECT | NODE_PART) && !path->is_holder &&
           (!path->is_named || path->is_recursive);
}

/* Marks the node and all that it leads to, as far as they may be shared. */
static void share(const struct trace *trace, uint32_t start, GArray *stack)
{
    struct node *node = graph_node(trace->graph, start);

    if (node->flags & NODE_SHARED || !may_be_shared(trace, node))
        return;
    node->flags |= NODE_SHARED;
    for (g_array_append_val(stack, start); stack->len;) {
        uint32_t from = pop_node(stack);

        FOR_EACH_EDGE (edge, trace->graph, from) {
            node = graph_node(trace->graph, edge.to);
            if (node->flags & NODE_SHARED || !may_be_shared(trace, node))
                continue;
            node->flags |= NODE_SHARED;
            if (node->edges)
                g_array_append_val(stack, edge.to);
        }
    }
}

void trace_sharing(struct trace *trace)
{
    struct graph *graph = trace->graph;
    g_autoptr(GArray) stack = ARRAY_OF(uint32_t);

    FOR_EACH (const struct node, node, graph->nodes) {
        if (!node->edges || !(node->flags & NODE_OBJECT) || node->flags & NODE_NAMESPACE ||
            path_root_label(trace->paths, node->path)->style == STYLE_VERDICT)
            continue;
        const char *holder = paths_get(trace->paths, node->path)->holder;

        FOR_EACH_EDGE (edge, graph, INDEX_OF(node)) {
            const struct node *to = graph_node(graph, edge.to);

            if (to->path != node->path && paths_get(trace->paths, to->path)->holder != holder)
                share(trace, edge.to, stack);
        }
    }
}
