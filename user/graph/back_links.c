#include "graph/back_links.h"

/* Each step is one pass over the blocks, as edges cannot be followed backwards. */
#define STEP_BITS 2
#define MOST_STEPS (1 << STEP_BITS)
#define MOST_PATHS (NODE_MOST_REFERENCES >> STEP_BITS)

static bool is_open(const struct node *node)
{
    return !(node->flags & (NODE_FREE | NODE_OBJECT | NODE_CLAIMED));
}

uint32_t back_link_of(const struct node *node)
{
    return is_open(node) ? (uint32_t)node->path >> STEP_BITS : NO_PATH;
}

/* The path of the handle that the node is, or that earlier steps have found for the node. */
static uint32_t handle_before(const struct paths *paths, const struct node *node, unsigned step)
{
    if (is_open(node))
        return (uint32_t)node->path % MOST_STEPS < step ? back_link_of(node) : NO_PATH;
    if (node->flags & (NODE_FREE | NODE_OBJECT) || !node->edges || node->path > MOST_PATHS ||
        path_root_label(paths, node->path)->style == STYLE_VERDICT)
        return NO_PATH;
    return node->path;
}

static bool take_step(const struct paths *paths, unsigned step)
{
    const struct graph *graph = paths->graph;
    bool has_found = false;

    FOR_EACH (struct node, node, graph->nodes) {
        if (!node->edges || !is_open(node) || node->path)
            continue;
        FOR_EACH_EDGE (edge, graph, INDEX_OF(node)) {
            uint32_t handle = handle_before(paths, graph_node(graph, edge.to), step);

            /* A word that points into a handle, and not at its start, is most likely stale. */
            if (handle != NO_PATH && (step > 0 || !edge.is_interior)) {
                node->path = handle << STEP_BITS | step;
                has_found = true;
                break;
            }
        }
    }
    return has_found;
}

void back_links_find(const struct paths *paths)
{
    FOR_EACH (struct node, node, paths->graph->nodes)
        if (is_open(node))
            node->path = NO_PATH;
    for (unsigned step = 0; step < MOST_STEPS && take_step(paths, step); step++)
        ;
}
