#include "graph/strays.h"

#define LEAST_ELEMENTS 8 /* an element may well point back to its node in another's list */

static const char *holder_of(const struct trace *trace, uint32_t node)
{
    return paths_get(trace->paths, graph_node(trace->graph, node)->path)->holder;
}

/* The other holder that has most of what the node points to, by a majority vote; or NULL. */
static const char *holder_of_elements(const struct trace *trace, uint32_t node)
{
    const char *own = holder_of(trace, node), *leader = NULL;
    uint32_t lead = 0;

    FOR_EACH_EDGE (edge, trace->graph, node) {
        const char *holder = holder_of(trace, edge.to);

        if (holder == own)
            continue;
        leader = lead ? leader : holder;
        lead += holder == leader ? 1 : -1;
    }
    return lead >= LEAST_ELEMENTS ? leader : NULL;
}

struct search {
    const struct trace *trace;
    const uint8_t *crossing;
    uint8_t *seen;
    GHashTable *strays;
};

/* Whether the trace may have come along this edge. */
static bool leads_down(const struct trace *trace, uint32_t from, const struct edge_list *edge)
{
    unsigned depth = depth_of(&trace->depths, from) + !edge->is_peer;

    return !(graph_node(trace->graph, edge->to)->flags & (NODE_OBJECT | NODE_PART)) &&
           depth_of(&trace->depths, edge->to) == MIN(depth, MOST_DEPTH) &&
           holder_of(trace, edge->to) == holder_of(trace, from);
}

static void add_with_all_below(const struct search *search, uint32_t array, const char *holder)
{
    g_autoptr(GArray) stack = g_array_append_val(ARRAY_OF(uint32_t), array);

    for (bits_add(search->seen, array); stack->len;) {
        uint32_t node = pop_node(stack);

        if (bits_have(search->crossing, node))
            g_hash_table_insert(search->strays, GUINT_TO_POINTER(node), (char *)holder);
        FOR_EACH_EDGE (edge, search->trace->graph, node) {
            if (bits_have(search->seen, edge.to) || !leads_down(search->trace, node, &edge))
                continue;
            bits_add(search->seen, edge.to);
            g_array_append_val(stack, edge.to);
        }
    }
}

/* An array that a root or an object points to is surely that one's. */
static GHashTable *list_arrays(const struct trace *trace, const uint8_t *crossing)
{
    GHashTable *arrays = g_hash_table_new(NULL, NULL);

    for (uint32_t node = 0; node < trace->graph->nodes->len; node++) {
        if (!bits_have(crossing, node) || !depth_of(&trace->depths, node))
            continue;
        const char *holder = holder_of_elements(trace, node);

        if (holder)
            g_hash_table_insert(arrays, GUINT_TO_POINTER(node), (char *)holder);
    }
    return arrays;
}

GHashTable *strays_find(const struct trace *trace, const uint8_t *crossing)
{
    g_autoptr(GHashTable) arrays = list_arrays(trace, crossing);
    uint32_t count = g_hash_table_size(arrays) ? trace->graph->nodes->len : 0;
    uint8_t *seen = bits_new(count);
    struct search search = {trace, crossing, seen, g_hash_table_new(NULL, NULL)};

    for (uint32_t node = 0; node < count; node++) {
        if (!bits_have(crossing, node))
            continue;
        const char *holder = holder_of(trace, node);

        FOR_EACH_EDGE (edge, trace->graph, node)
            if (!edge.is_interior && bits_have(crossing, edge.to) && !bits_have(seen, edge.to) &&
                g_hash_table_lookup(arrays, GUINT_TO_POINTER(edge.to)) == holder)
                add_with_all_below(&search, edge.to, holder);
    }
    g_free(seen);
    return search.strays;
}
