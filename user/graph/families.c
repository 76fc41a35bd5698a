#include "graph/families.h"

#include "graph/bits.h"
#include "graph/offers.h"

#define LEAST_CHILDREN 64
#define HEAD_EDGES 8 /* links to the parent and to siblings are among a block's first pointers */

#define FOR_EACH_HEAD_EDGE(edge, graph, node)              \
    for (struct edge_list edge = graph_edges(graph, node); \
         edge.at.count < HEAD_EDGES && graph_next_edge(graph, &edge);)

struct family {
    struct trace *trace;
    GHashTable *offered; /* nodes */
    GArray *children;
    uint8_t *met; /* a bit for each node that has been some parent's child */
};

static bool is_open(const struct trace *trace, const struct node *node)
{
    return is_unclaimed(node) &&
           !(node->flags & (NODE_OBJECT | NODE_UNLISTED | (trace->skips_older ? NODE_OLDER : 0)));
}

static bool points_to(const struct graph *graph, uint32_t node, uint32_t parent)
{
    FOR_EACH_HEAD_EDGE(edge, graph, node)
    if (edge.to == parent && !edge.is_peer && !edge.is_interior)
        return true;
    return false;
}

static void add_children_near(struct family *family, uint32_t from, uint32_t parent)
{
    const struct graph *graph = family->trace->graph;

    FOR_EACH_HEAD_EDGE(edge, graph, from)
    {
        if (edge.is_interior || bits_have(family->met, edge.to) ||
            !is_open(family->trace, graph_node(graph, edge.to)) ||
            !points_to(graph, edge.to, parent))
            continue;
        bits_add(family->met, edge.to);
        g_array_append_val(family->children, edge.to);
    }
}

/* A variable that points into the middle of the list is a cursor, or stale. */
static bool is_held_head(const struct family *family, uint32_t child)
{
    uint32_t sibling = NO_NODE;

    if (!g_hash_table_contains(family->offered, GUINT_TO_POINTER(child)))
        return false;
    FOR_EACH_HEAD_EDGE(edge, family->trace->graph, child)
    {
        if (!bits_have(family->met, edge.to))
            continue;
        if (sibling != NO_NODE && sibling != edge.to)
            return false;
        sibling = edge.to;
    }
    return true;
}

static void claim_family(struct family *family, const struct offer *offer)
{
    g_array_set_size(family->children, 0);
    add_children_near(family, offer->node, offer->node);
    for (guint i = 0; i < family->children->len; i++)
        add_children_near(family, g_array_index(family->children, uint32_t, i), offer->node);
    if (family->children->len < LEAST_CHILDREN)
        return;
    FOR_EACH (const uint32_t, child, family->children)
        if (is_held_head(family, *child))
            return;
    FOR_EACH (const uint32_t, child, family->children)
        trace_root(family->trace, *child, offer->label);
}

void families_claim(struct trace *trace)
{
    g_autoptr(GHashTable) offered = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) children = ARRAY_OF(uint32_t);
    struct family family = {trace, offered, children, bits_new(trace->graph->nodes->len)};

    FOR_EACH (const struct offer, offer, trace->offers)
        g_hash_table_add(offered, GUINT_TO_POINTER(offer->node));
    FOR_EACH (const struct offer, offer, trace->offers)
        if (is_open(trace, graph_node(trace->graph, offer->node)))
            claim_family(&family, offer);
    g_free(family.met);
}
