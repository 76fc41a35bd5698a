#include "graph/offers.h"

#include "graph/batch.h"
#include "graph/free_links.h"

void trace_offer_root(struct trace *trace, uint32_t node, uint32_t label)
{
    g_array_append_vals(trace->offers, &(struct offer){node, label}, 1);
}

static void mark_followers(struct trace *trace, uint32_t head, uint8_t *marks)
{
    uint16_t excluded = NODE_UNLISTED | (trace->skips_older ? NODE_OLDER : 0);
    uint32_t batch[TRACE_BATCH] = {head};

    for (guint count = 1; count; count = batch_take_peers(trace, batch)) {
        for (guint i = 0; i < count; i++) {
            FOR_EACH_EDGE (edge, trace->graph, batch[i]) {
                const struct node *to = graph_node(trace->graph, edge.to);

                if (edge.is_peer && !is_free_link_edge(graph_node(trace->graph, batch[i]), &edge) &&
                    edge.to != head && is_unclaimed(to) && !(to->flags & excluded) &&
                    !bits_have(marks, edge.to)) {
                    bits_add(marks, edge.to);
                    g_array_append_val(trace->peers, edge.to);
                }
            }
        }
    }
}

static void take_offer(struct trace *trace, const struct offer *offer)
{
    struct node *node = graph_node(trace->graph, offer->node);

    if (node->flags & NODE_CLAIMED &&
        paths_get(trace->paths, node->path)->root_label != offer->label)
        node->flags |= NODE_SHARED;
    trace_root(trace, offer->node, offer->label);
}

static void *size_class_of(const struct trace *trace, const struct offer *offer)
{
    struct range block = graph_block_of(trace->graph, offer->node);

    return GSIZE_TO_POINTER(MIN(size_class(block.end - block.start), LEAST_ROUGH_CLASS));
}

/* Peers are of one size, so roots can contend for a list only where that size has several. */
static GHashTable *list_contended_sizes(const struct trace *trace)
{
    g_autoptr(GHashTable) first = g_hash_table_new(NULL, NULL);
    GHashTable *contended = g_hash_table_new(NULL, NULL);

    FOR_EACH (const struct offer, offer, trace->offers) {
        void *size = size_class_of(trace, offer);
        const struct offer *earlier = g_hash_table_lookup(first, size);

        if (!earlier)
            g_hash_table_insert(first, size, (void *)offer);
        else if (earlier->label != offer->label)
            g_hash_table_add(contended, size);
    }
    return contended;
}

void offers_take(struct trace *trace)
{
    if (!trace->offers->len)
        return;
    uint8_t *followers = bits_new(trace->graph->nodes->len);
    g_autoptr(GHashTable) contended = list_contended_sizes(trace);

    FOR_EACH (const struct offer, offer, trace->offers)
        if (!bits_have(followers, offer->node) &&
            g_hash_table_contains(contended, size_class_of(trace, offer)) &&
            !(graph_node(trace->graph, offer->node)->flags & NODE_UNLISTED))
            mark_followers(trace, offer->node, followers);
    FOR_EACH (const struct offer, offer, trace->offers)
        if (!bits_have(followers, offer->node))
            take_offer(trace, offer);
    g_array_set_size(trace->offers, 0);
    g_free(followers);
}
