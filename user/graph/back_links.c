#include "graph/back_links.h"

/* The edges between native blocks, each as its target and then its source, in order. */
static GArray *list_reversed(const struct graph *graph)
{
    GArray *reversed = ARRAY_OF(uint64_t);

    FOR_EACH (const struct node, node, graph->nodes) {
        if (!node->edges || node->flags & (NODE_OBJECT | NODE_CLAIMED))
            continue;
        FOR_EACH_EDGE (edge, graph, INDEX_OF(node))
            if (!(graph_node(graph, edge.to)->flags & NODE_OBJECT))
                g_array_append_vals(reversed, &(uint64_t){(uint64_t)edge.to << 32 | INDEX_OF(node)},
                                    1);
    }
    g_array_sort(reversed, compare_starts);
    return reversed;
}

GArray *back_links_find(const struct graph *graph, const GArray *handles)
{
    g_autoptr(GArray) reversed = list_reversed(graph);
    g_autoptr(GArray) queue = ARRAY_OF(uint32_t);
    const uint64_t *all = (const uint64_t *)reversed->data;
    GArray *found = ZEROS_OF(uint32_t, graph->nodes->len);
    uint32_t *nearest = (uint32_t *)found->data;

    FOR_EACH (const uint32_t, handle, handles) {
        if (!(graph_node(graph, *handle)->flags & NODE_OBJECT)) {
            nearest[*handle] = *handle + 1;
            g_array_append_vals(queue, handle, 1);
        }
    }
    for (guint next = 0; next < queue->len; next++) {
        uint64_t to = g_array_index(queue, uint32_t, next);
        const uint64_t *last = last_starting_by(reversed, to << 32 | UINT32_MAX);

        for (size_t i = last ? last - all + 1 : 0; i-- > 0 && all[i] >> 32 == to;) {
            uint32_t from = (uint32_t)all[i];

            if (!nearest[from]) {
                nearest[from] = nearest[to];
                g_array_append_val(queue, from);
            }
        }
    }
    return found;
}
