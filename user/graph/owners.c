#include "graph/owners.h"

#define CONTROL_EDGES 2 /* among which a control block has its object */
#define MOST_OWNERS (1 << 24)

/* The first word points to the object, and the second to a block that has or points to that. */
uint32_t control_block_of(const struct graph *graph, const struct edge_list *edge)
{
    struct edge_list next = *edge;
    int count = 0;

    if (!graph_next_edge(graph, &next) || next.is_interior)
        return NO_NODE;
    if (next.to == edge->to || edge->is_interior)
        return next.to == edge->to && edge->is_interior ? next.to : NO_NODE;
    FOR_EACH_EDGE (each, graph, next.to) {
        if (each.to == edge->to)
            return next.to;
        if (++count == CONTROL_EDGES)
            break;
    }
    return NO_NODE;
}

/* After its vtable, libstdc++ has two ints: owners, and observers plus one. libc++ has owners less
 * one. */
bool control_block_has_several_owners(struct graph *graph, struct space *space, uint32_t node)
{
    uint64_t counts = space_word(space, graph_block_of(graph, node).start + 8);
    uint64_t owners = counts >> 32 ? (uint32_t)counts : counts + 1;

    return owners > 1 && owners <= MOST_OWNERS && counts >> 32 <= MOST_OWNERS;
}

bool is_cloned_arc(struct graph *graph, struct space *space, uint32_t node)
{
    uint64_t counts[2];

    space_read(space, graph_block_of(graph, node).start, counts, sizeof(counts));
    return counts[0] > 1 && counts[0] <= MOST_OWNERS && counts[1] == 1;
}
