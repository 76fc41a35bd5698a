#include "graph/trace.h"

#include "graph/back_links.h"

struct offer {
    uint32_t node, label;
};

struct claim {
    uint32_t node, path;
};

struct trace trace_new(struct graph *graph)
{
    return (struct trace){graph,
                          paths_new(graph),
                          .queue = ARRAY_OF(uint32_t),
                          .postponed = ARRAY_OF(struct claim),
                          .last = ARRAY_OF(uint32_t),
                          .offers = ARRAY_OF(struct offer),
                          .peers = ARRAY_OF(uint32_t)};
}

void trace_release(struct trace *trace)
{
    paths_free(trace->paths);
    g_array_unref(trace->queue);
    g_array_unref(trace->postponed);
    g_array_unref(trace->last);
    g_array_unref(trace->offers);
    g_array_unref(trace->peers);
}

static bool is_object(const struct node *node)
{
    return node->flags & NODE_OBJECT;
}

void trace_claim(struct trace *trace, uint32_t index, uint32_t path)
{
    struct node *node = graph_node(trace->graph, index);

    if (node->flags & NODE_SEALED)
        return;
    if (node->flags & NODE_UNLISTED) {
        g_array_append_vals(trace->postponed, &(struct claim){index, path}, 1);
        return;
    }
    node->flags |= NODE_CLAIMED;
    node->path = path;
    if (node->edges)
        g_array_append_val(trace->queue, index);
}

void trace_resume(struct trace *trace)
{
    FOR_EACH (struct node, node, trace->graph->nodes)
        node->flags &= ~NODE_UNLISTED;
    FOR_EACH (const struct claim, each, trace->postponed)
        if (is_unclaimed(graph_node(trace->graph, each->node)))
            trace_claim(trace, each->node, each->path);
    g_array_set_size(trace->postponed, 0);
}

void trace_named_root(struct trace *trace, uint32_t node, uint32_t label)
{
    const struct node *root = graph_node(trace->graph, node);

    if (is_unclaimed(root))
        trace_claim(trace, node, paths_extend(trace->paths, NO_PATH, label, root->kind));
}

void trace_root(struct trace *trace, uint32_t node, uint32_t label)
{
    const struct node *root = graph_node(trace->graph, node);

    if (!is_unclaimed(root) || (trace->skips_older && root->flags & NODE_OLDER))
        return;
    uint32_t path = paths_extend(trace->paths, NO_PATH, label, KIND_NATIVE);

    trace_claim(trace, node, paths_extend(trace->paths, path, LABEL_ITEM, root->kind));
}

static void follow(struct trace *trace, const struct node *from, const struct edge_list *edge)
{
    struct node *to = graph_node(trace->graph, edge->to);

    if (is_object(from) && !(to->flags & (NODE_OBJECT | NODE_SPARE))) {
        to->kind = to->flags & NODE_PART ? to->kind : from->kind;
        to->flags |= NODE_PART;
        trace_claim(trace, edge->to, from->path);
    } else if (edge->label == LABEL_INNER) {
        trace_claim(trace, edge->to, from->path);
    } else if (!trace->skips_older || !(to->flags & NODE_OLDER) ||
               path_root_label(trace->paths, from->path)->style != STYLE_NATIVE_ROOT) {
        uint32_t label =
            graph_label_at(trace->graph, edge->label)->may_be_data ? LABEL_ITEM : edge->label;

        trace_claim(trace, edge->to, paths_extend(trace->paths, from->path, label, to->kind));
    }
}

/* Returns whether it followed all of the node's edges. */
static bool spread_from(struct trace *trace, uint32_t index, enum reach reach)
{
    const struct node *node = graph_node(trace->graph, index);
    const struct path *path = paths_get(trace->paths, node->path);
    bool is_done = true;

    if ((reach <= REACH_OBJECTS && !is_object(node)) || (reach == REACH_NAMES && !path->is_named) ||
        ((reach == REACH_OWN_OBJECTS || reach == REACH_OWN_STARTS) && !path->is_own))
        return false;
    FOR_EACH_EDGE (edge, trace->graph, index) {
        if (!is_unclaimed(graph_node(trace->graph, edge.to)))
            continue;
        guint waiting = trace->queue->len;
        bool is_doubtful =
            edge.is_interior && (!is_object(node) || is_object(graph_node(trace->graph, edge.to)));

        if ((reach == REACH_NAMES && edge.label == LABEL_ITEM) ||
            (reach < REACH_ALL && is_doubtful))
            is_done = false;
        else
            follow(trace, node, &edge);
        if (edge.is_peer && trace->queue->len > waiting)
            g_array_append_vals(trace->peers, &(uint32_t){pop_node(trace->queue)}, 1);
    }
    return is_done;
}

void trace_offer_root(struct trace *trace, uint32_t node, uint32_t label)
{
    g_array_append_vals(trace->offers, &(struct offer){node, label}, 1);
}

static void mark_followers(struct trace *trace, uint32_t head)
{
    for (g_array_append_val(trace->peers, head); trace->peers->len;) {
        uint32_t from = pop_node(trace->peers);

        FOR_EACH_EDGE (edge, trace->graph, from) {
            struct node *to = graph_node(trace->graph, edge.to);

            if (edge.is_peer && edge.to != head && is_unclaimed(to) &&
                !(to->flags & NODE_FOLLOWS) && !(to->flags & NODE_UNLISTED) &&
                !(trace->skips_older && to->flags & NODE_OLDER)) {
                to->flags |= NODE_FOLLOWS;
                g_array_append_val(trace->peers, edge.to);
            }
        }
    }
}

static void take_offers(struct trace *trace)
{
    FOR_EACH (const struct offer, offer, trace->offers)
        if (!(graph_node(trace->graph, offer->node)->flags & (NODE_FOLLOWS | NODE_UNLISTED)))
            mark_followers(trace, offer->node);
    FOR_EACH (const struct offer, offer, trace->offers)
        if (!(graph_node(trace->graph, offer->node)->flags & NODE_FOLLOWS))
            trace_root(trace, offer->node, offer->label);
    g_array_set_size(trace->offers, 0);
}

void trace_spread(struct trace *trace, enum reach reach)
{
    g_autoptr(GArray) unfinished = ARRAY_OF(uint32_t);

    take_offers(trace);
    if (reach == REACH_ALL)
        trace_spread(trace, REACH_STARTS);
    for (guint i = 0; i < trace->queue->len || trace->peers->len;) {
        uint32_t node =
            trace->peers->len ? pop_node(trace->peers) : g_array_index(trace->queue, uint32_t, i++);

        if (!spread_from(trace, node, reach))
            g_array_append_val(unfinished, node);
    }
    g_array_unref(trace->queue);
    trace->queue = g_steal_pointer(&unfinished);
}

void trace_handles(struct trace *trace)
{
    g_autoptr(GArray) found = back_links_find(trace->graph, trace->queue);
    const uint32_t *nearest = (const uint32_t *)found->data;

    for (guint i = 0, count = trace->queue->len; i < count; i++) {
        uint32_t start = g_array_index(trace->queue, uint32_t, i);

        if (nearest[start])
            g_array_append_val(trace->peers, start);
        while (trace->peers->len) {
            uint32_t from = pop_node(trace->peers);

            FOR_EACH_EDGE (edge, trace->graph, from) {
                if (nearest[edge.to] != nearest[from] ||
                    !is_unclaimed(graph_node(trace->graph, edge.to)))
                    continue;
                follow(trace, graph_node(trace->graph, from), &edge);
                g_array_append_val(trace->peers, edge.to);
            }
        }
    }
}

/* ---- Garbage ---- */

void trace_garbage(struct trace *trace, uint32_t index, uint32_t label)
{
    struct graph *graph = trace->graph;
    guint waiting = trace->queue->len;

    trace_root(trace, index, label);
    FOR_EACH_EDGE (edge, graph, index)
        if (is_unclaimed(graph_node(graph, edge.to)) && !is_object(graph_node(graph, edge.to)))
            follow(trace, graph_node(graph, index), &edge);
    /* Its other references, and stale pointers in its parts, wait until the roots have had a turn.
     */
    while (trace->queue->len > waiting)
        g_array_append_vals(trace->last, &(uint32_t){pop_node(trace->queue)}, 1);
}

void trace_garbage_parts(struct trace *trace)
{
    g_array_append_vals(trace->queue, trace->last->data, trace->last->len);
    g_array_set_size(trace->last, 0);
    trace_spread(trace, REACH_ALL);
    FOR_EACH (struct node, node, trace->graph->nodes)
        node->flags &= ~NODE_SEALED;
}
