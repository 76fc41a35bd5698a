#include "graph/free_links.h"

#include "graph/bits.h"

struct free_links free_links_new(struct graph *graph)
{
    return (struct free_links){graph, bits_new(graph->nodes->len), ARRAY_OF(uint32_t)};
}

void free_links_note(struct free_links *links, uint32_t node, uint64_t first_word)
{
    struct graph *graph = links->graph;
    struct edge_list edge = graph_edges(graph, node);
    struct range target;

    if (!first_word) {
        bits_add(links->in_list, node);
        return;
    }
    if (!graph_may_find(graph, first_word) || !graph_next_edge(graph, &edge) || !edge.is_peer ||
        graph_find(graph, first_word, &target) != edge.to)
        return;
    if (first_word != target.start) {
        graph_node(graph, node)->flags |= NODE_FREE_LINK;
        return;
    }
    bits_add(links->in_list, node);
    g_array_append_val(links->links, node);
}

void free_links_finish(struct free_links *links)
{
    FOR_EACH (const uint32_t, node, links->links) {
        struct edge_list edge = graph_edges(links->graph, *node);

        if (graph_next_edge(links->graph, &edge) && !bits_have(links->in_list, edge.to))
            graph_node(links->graph, *node)->flags |= NODE_FREE_LINK;
    }
    g_free(links->in_list);
    g_array_unref(links->links);
}
