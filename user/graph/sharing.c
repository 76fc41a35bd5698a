#include "graph/sharing.h"

#include "graph/object_marks.h"
#include "graph/owners.h"
#include "graph/strays.h"
#include "profile/holdings.h"

#define MOST_SMALL 64     /* blocks that one plain pointer may share */
#define LEAST_WITNESSES 8 /* larger structures on one path, that such pointers share together */
#define LEAST_ARRAY 9     /* blocks that one variable points to */
#define ROOT_BLOCK_DEPTH 2

/* ---- Which edges share ---- */

struct sharing {
    const struct trace *trace;
    struct graph *graph;
    struct space *space;
    GArray *marked;       /* nodes that one entry has shared, whose edges are to be followed */
    uint32_t *heads;      /* by path: how many blocks its root points to */
    GHashTable *large;    /* the nodes below which there are more than MOST_SMALL */
    GHashTable *doubtful; /* of those, the ones that only a plain pointer shares */
    uint32_t interpreter; /* its label */
};

static const struct path *path_of(const struct sharing *sharing, const struct node *node)
{
    return paths_get(sharing->trace->paths, node->path);
}

/* A container with two names is one holder, and so is a class or a module that many refer to. */
static bool has_name(const struct sharing *sharing, uint32_t index, bool is_for_object)
{
    const struct node *node = graph_node(sharing->graph, index);
    const struct path *path = path_of(sharing, node);
    bool is_named = path->is_holder || (path->is_named && !path->is_recursive);

    if (node->flags & (NODE_OBJECT | NODE_TABLE))
        return is_named;
    if (node->flags & NODE_PART)
        return is_named && !is_for_object;
    return is_named ||
           (path->depth <= ROOT_BLOCK_DEPTH && sharing->heads[node->path] < LEAST_ARRAY &&
            !depth_of(&sharing->trace->depths, index));
}

/* Whether the edge could keep its target, wherever the two are. */
static bool may_share(const struct sharing *sharing, const struct node *from,
                      const struct edge_list *edge)
{
    const struct node *to = graph_node(sharing->graph, edge->to);

    if (to->flags & (NODE_SHARED | NODE_SPARE) ||
        has_name(sharing, edge->to, from->flags & NODE_OBJECT))
        return false;
    return from->flags & NODE_OBJECT || !(to->flags & NODE_OBJECT) ||
           object_has_mark(sharing->trace, edge->to, MARK_HELD_NATIVELY);
}

/* How far below `from` the trace found `to`, both of them native; negative if above. */
static int descent(const struct sharing *sharing, uint32_t from, uint32_t to)
{
    const struct depths *depths = &sharing->trace->depths;
    int steps = (int)depth_of(depths, to) - (int)depth_of(depths, from);

    return steps ? steps
                 : path_of(sharing, graph_node(sharing->graph, to))->depth -
                       path_of(sharing, graph_node(sharing->graph, from))->depth;
}

/* Whoever points to one element of a list or a tree does not keep the others. */
static bool passes_on(const struct sharing *sharing, uint32_t index, const struct edge_list *edge,
                      bool is_entry)
{
    const struct node *from = graph_node(sharing->graph, index);
    const struct node *to = graph_node(sharing->graph, edge->to);

    if (!may_share(sharing, from, edge) || object_has_mark(sharing->trace, index, MARK_LENDS))
        return false;
    if (to->flags & NODE_OBJECT)
        return true;
    if (path_of(sharing, to)->holder != path_of(sharing, from)->holder)
        return false;
    return from->flags & NODE_OBJECT ||
           descent(sharing, index, edge->to) >= (is_entry && to->edges);
}

/* ---- Marking ---- */

static void mark(struct sharing *sharing, uint32_t index, bool may_be_undone)
{
    struct node *node = graph_node(sharing->graph, index);

    node->flags |= NODE_SHARED;
    if (node->edges || may_be_undone)
        g_array_append_val(sharing->marked, index);
}

static void share(struct sharing *sharing, uint32_t entry)
{
    for (mark(sharing, entry, false); sharing->marked->len;) {
        uint32_t from = pop_node(sharing->marked);

        FOR_EACH_EDGE (edge, sharing->graph, from)
            if (passes_on(sharing, from, &edge, from == entry))
                mark(sharing, edge.to, false);
    }
}

/* Returns false, and leaves all as it was, for a large structure. */
static bool share_if_small(struct sharing *sharing, uint32_t entry)
{
    GArray *marked = sharing->marked;

    if (g_hash_table_contains(sharing->large, GUINT_TO_POINTER(entry)))
        return false;
    mark(sharing, entry, true);
    for (guint i = 0; i < marked->len && marked->len <= MOST_SMALL; i++) {
        uint32_t from = g_array_index(marked, uint32_t, i);

        FOR_EACH_EDGE (edge, sharing->graph, from) {
            if (passes_on(sharing, from, &edge, i == 0))
                mark(sharing, edge.to, true);
            if (marked->len > MOST_SMALL)
                break;
        }
    }

    bool is_small = marked->len <= MOST_SMALL;

    if (!is_small) {
        g_hash_table_add(sharing->large, GUINT_TO_POINTER(entry));
        FOR_EACH (const uint32_t, node, marked)
            graph_node(sharing->graph, *node)->flags &= ~NODE_SHARED;
    }
    g_array_set_size(marked, 0);
    return is_small;
}

/* `control` is a shared_ptr's control block, or NO_NODE. Reading a count is slow, so comes last. */
static void share_by_pointer(struct sharing *sharing, uint32_t entry, uint32_t control)
{
    if (share_if_small(sharing, entry))
        return;
    if (control == NO_NODE
            ? g_hash_table_add(sharing->doubtful, GUINT_TO_POINTER(entry)) &&
                  is_cloned_arc(sharing->graph, sharing->space, entry)
            : control_block_has_several_owners(sharing->graph, sharing->space, control))
        share(sharing, entry);
}

/* Stale pointers hardly lead to the very tops of many structures of one sort. */
static void share_witnessed(struct sharing *sharing)
{
    g_autoptr(GArray) by_path = ZEROS_OF(uint32_t, sharing->trace->paths->all->len);
    guint count;
    g_autofree void **entries = g_hash_table_get_keys_as_array(sharing->doubtful, &count);

    for (int pass = 0; pass < 2; pass++) {
        for (guint i = 0; i < count; i++) {
            uint32_t entry = GPOINTER_TO_UINT(entries[i]);
            uint32_t *witnesses =
                &g_array_index(by_path, uint32_t, graph_node(sharing->graph, entry)->path);

            if (pass == 0)
                ++*witnesses;
            else if (*witnesses >= LEAST_WITNESSES)
                share(sharing, entry);
        }
    }
}

/* ---- Edges from one holder to another ---- */

/* As a struct is above its members, which are holders of their own. */
static bool is_above(const struct paths *paths, uint32_t above, uint32_t path)
{
    while (path > above)
        path = paths_get(paths, path)->parent;
    return path == above;
}

/* The count of the edge's target leaves no reference for a second holder. */
static bool is_stale(const struct trace *trace, const struct edge_list *edge)
{
    return edge->is_guess && (object_has_mark(trace, edge->to, MARK_HELD_ONCE) ||
                              object_has_mark(trace, edge->to, MARK_ACCOUNTED));
}

static void cross(struct sharing *sharing, const struct node *from, const struct edge_list *edge)
{
    const struct node *to = graph_node(sharing->graph, edge->to);
    bool is_native = !(from->flags & NODE_OBJECT), leads_to_native = !(to->flags & NODE_OBJECT);

    if (!may_share(sharing, from, edge) || is_stale(sharing->trace, edge) ||
        (is_native && is_above(sharing->trace->paths, from->path, to->path)))
        return;
    uint32_t control =
        is_native && leads_to_native ? control_block_of(sharing->graph, edge) : NO_NODE;

    if (!is_native && !(leads_to_native && edge->is_interior))
        share(sharing, edge->to);
    else if (control != NO_NODE || !edge->is_interior)
        share_by_pointer(sharing, edge->to, control);
}

/* The interpreter's own tables, as of names or of thread-locals, let go when the holder does. */
static bool is_holding(const struct sharing *sharing, uint32_t index)
{
    const struct node *node = graph_node(sharing->graph, index);

    return node->edges && !(node->flags & (NODE_FREE | NODE_NAMESPACE)) &&
           !object_has_mark(sharing->trace, index, MARK_LENDS) &&
           path_of(sharing, node)->root_label != sharing->interpreter &&
           path_root_label(sharing->trace->paths, node->path)->style != STYLE_VERDICT;
}

/* The holder that the edge leads to; NULL if that is the source's own. */
static const char *other_holder(const struct sharing *sharing, const struct node *from,
                                const struct edge_list *edge)
{
    const struct node *to = graph_node(sharing->graph, edge->to);

    return to->path == from->path || path_of(sharing, to)->holder == path_of(sharing, from)->holder
               ? NULL
               : path_of(sharing, to)->holder;
}

/* `spared` is a holder, or NULL. */
static void cross_from(struct sharing *sharing, uint32_t index, const char *spared)
{
    const struct node *from = graph_node(sharing->graph, index);

    FOR_EACH_EDGE (edge, sharing->graph, index) {
        const char *holder = other_holder(sharing, from, &edge);

        if (holder && holder != spared)
            cross(sharing, from, &edge);
    }
}

static bool leads_to_other_holder(const struct sharing *sharing, uint32_t index)
{
    FOR_EACH_EDGE (edge, sharing->graph, index)
        if (other_holder(sharing, graph_node(sharing->graph, index), &edge))
            return true;
    return false;
}

static void cross_from_all(struct sharing *sharing)
{
    uint32_t count = sharing->graph->nodes->len;
    uint8_t *native = bits_new(count);

    for (uint32_t node = 0; node < count; node++) {
        graph_prefetch_sweep(sharing->graph, node);
        if (!is_holding(sharing, node))
            continue;
        if (graph_node(sharing->graph, node)->flags & NODE_OBJECT)
            cross_from(sharing, node, NULL);
        else if (leads_to_other_holder(sharing, node))
            bits_add(native, node);
    }

    g_autoptr(GHashTable) strays = strays_find(sharing->trace, native);

    for (uint32_t node = 0; node < count; node++)
        if (bits_have(native, node))
            cross_from(sharing, node, g_hash_table_lookup(strays, GUINT_TO_POINTER(node)));
    g_free(native);
}

/* Returns the nodes that the trace has flagged because a second root points to them. */
static GArray *survey_heads(struct sharing *sharing)
{
    GArray *contested = ARRAY_OF(uint32_t);

    FOR_EACH (struct node, node, sharing->graph->nodes) {
        if (node->flags & NODE_FREE)
            continue;
        sharing->heads[node->path] += !depth_of(&sharing->trace->depths, INDEX_OF(node));
        if (node->flags & NODE_SHARED)
            g_array_append_vals(contested, &(uint32_t){INDEX_OF(node)}, 1);
        node->flags &= ~NODE_SHARED;
    }
    return contested;
}

void trace_sharing(struct trace *trace, struct space *space)
{
    g_autoptr(GArray) marked = ARRAY_OF(uint32_t);
    g_autoptr(GHashTable) large = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) doubtful = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) heads = ZEROS_OF(uint32_t, trace->paths->all->len);
    uint32_t interpreter = graph_label(trace->graph, HOLDER_INTERPRETER, STYLE_MODULE, false);
    struct sharing sharing = {trace, trace->graph, space,      marked, (uint32_t *)heads->data,
                              large, doubtful,     interpreter};
    g_autoptr(GArray) contested = survey_heads(&sharing);

    cross_from_all(&sharing);
    FOR_EACH (const uint32_t, node, contested)
        if (!(graph_node(trace->graph, *node)->flags & NODE_SHARED) &&
            !has_name(&sharing, *node, false))
            share_by_pointer(&sharing, *node, NO_NODE);
    share_witnessed(&sharing);
}
