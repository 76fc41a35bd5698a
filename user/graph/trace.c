#include "graph/trace.h"

#include "graph/back_links.h"
#include "graph/batch.h"
#include "graph/free_links.h"
#include "graph/object_marks.h"
#include "graph/offers.h"

#define LEAST_TO_DROP 65536 /* nodes that the queue is done with */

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
    g_free(trace->depths.pairs);
    g_free(trace->object_marks);
}

static bool is_object(const struct node *node)
{
    return node->flags & NODE_OBJECT;
}

/* Returns whether the node is claimed now, and has edges to follow. */
static bool claim(struct trace *trace, uint32_t index, uint32_t path)
{
    struct node *node = graph_node(trace->graph, index);

    if (node->flags & NODE_SEALED)
        return false;
    if (node->flags & NODE_UNLISTED) {
        g_array_append_vals(trace->postponed, &(struct claim){index, path}, 1);
        return false;
    }
    node->flags |= NODE_CLAIMED;
    node->path = path;
    return node->edges;
}

void trace_claim(struct trace *trace, uint32_t node, uint32_t path)
{
    if (claim(trace, node, path))
        g_array_append_val(trace->queue, node);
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

/* Adds the edge's target to `next`, if that is claimed now and has edges. */
static void follow(struct trace *trace, uint32_t index, const struct edge_list *edge, GArray *next)
{
    const struct node *from = graph_node(trace->graph, index);
    struct node *to = graph_node(trace->graph, edge->to);
    uint32_t path = from->path;

    if (is_object(from) && !(to->flags & (NODE_OBJECT | NODE_SPARE))) {
        to->kind = to->flags & NODE_PART ? to->kind : from->kind;
        to->flags |= NODE_PART;
    } else if (edge->label != LABEL_INNER) {
        if (trace->skips_older && to->flags & NODE_OLDER &&
            path_root_label(trace->paths, path)->style == STYLE_NATIVE_ROOT)
            return;
        uint32_t label =
            graph_label_at(trace->graph, edge->label)->may_be_data ? LABEL_ITEM : edge->label;

        path = paths_extend(trace->paths, path, label, to->kind);
    }
    if (claim(trace, edge->to, path))
        g_array_append_vals(next, &edge->to, 1);
    if (!is_object(from) && !is_object(to) && to->flags & NODE_CLAIMED)
        depth_set(&trace->depths, trace->graph->nodes->len, edge->to,
                  depth_of(&trace->depths, index) + !edge->is_peer);
}

/* The least reach that follows the edge. */
static enum reach reach_of(const struct trace *trace, const struct node *from,
                           const struct edge_list *edge)
{
    if (edge->is_doubtful || is_free_link_edge(from, edge) ||
        (edge->is_guess && object_has_mark(trace, edge->to, MARK_ACCOUNTED)))
        return REACH_ALL;
    if (!edge->is_interior)
        return edge->label == LABEL_ITEM ? REACH_OWN_OBJECTS : REACH_NAMES;
    if (is_object(graph_node(trace->graph, edge->to)))
        return REACH_ALL;
    /* An object's stale word must not come before the pointer to the block's start. */
    if (edge->is_far)
        return is_object(from) ? REACH_HEADERS : REACH_FAR;
    return is_object(from) ? REACH_OBJECTS : REACH_HEADERS;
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
        if (reach < reach_of(trace, node, &edge))
            is_done = false;
        else
            follow(trace, index, &edge, edge.is_peer ? trace->peers : trace->queue);
    }
    return is_done;
}

static void spread_from_each(struct trace *trace, const uint32_t *nodes, guint count,
                             enum reach reach, GArray *unfinished)
{
    for (guint i = 0; i < count; i++)
        if (!spread_from(trace, nodes[i], reach))
            g_array_append_val(unfinished, nodes[i]);
}

/* Each node's peers have their turn before the next node, unless that would give the same path. */
static void spread_from_batch(struct trace *trace, const uint32_t *nodes, guint count,
                              enum reach reach, GArray *unfinished)
{
    uint32_t peers[TRACE_BATCH];

    batch_fetch(trace, nodes, count);
    for (guint first = 0, end = 0; first < count; first = end) {
        uint32_t path = graph_node(trace->graph, nodes[first])->path;

        while (end < count && graph_node(trace->graph, nodes[end])->path == path)
            end++;
        spread_from_each(trace, nodes + first, end - first, reach, unfinished);
        while (trace->peers->len)
            spread_from_each(trace, peers, batch_take_peers(trace, peers), reach, unfinished);
    }
}

void trace_spread(struct trace *trace, enum reach reach)
{
    GArray *unfinished = ARRAY_OF(uint32_t);

    offers_take(trace);
    if (reach > REACH_STARTS)
        trace_spread(trace, reach - 1);
    for (guint done = 0; done < trace->queue->len;) {
        guint count = MIN(TRACE_BATCH, trace->queue->len - done);
        uint32_t batch[TRACE_BATCH];

        /* A copy, as the queue may move. */
        memcpy(batch, &g_array_index(trace->queue, uint32_t, done), count * sizeof(*batch));
        spread_from_batch(trace, batch, count, reach, unfinished);
        done += count;
        if (done >= LEAST_TO_DROP && done >= trace->queue->len / 8) {
            g_array_remove_range(trace->queue, 0, done);
            done = 0;
        }
    }
    g_array_unref(trace->queue);
    trace->queue = unfinished;
}

void trace_handles(struct trace *trace)
{
    back_links_find(trace->paths);
    for (guint i = 0, count = trace->queue->len; i < count; i++) {
        uint32_t start = g_array_index(trace->queue, uint32_t, i);
        const struct node *handle = graph_node(trace->graph, start);

        if (!is_object(handle))
            g_array_append_val(trace->peers, start);
        while (trace->peers->len) {
            uint32_t from = pop_node(trace->peers);

            FOR_EACH_EDGE (edge, trace->graph, from) {
                if (edge.is_doubtful ||
                    back_link_of(graph_node(trace->graph, edge.to)) != handle->path)
                    continue;
                follow(trace, from, &edge, trace->queue);
                if (!is_unclaimed(graph_node(trace->graph, edge.to)))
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
            follow(trace, index, &edge, trace->queue);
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
