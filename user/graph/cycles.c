#include "graph/cycles.h"

#define BUFFER_DEPTH 2 /* an extension type's record, and a table that the record has */
#define STATE_BITS 2
#define STATE_MASK 3
#define STATES_IN_BYTE 4

enum state {
    OUTSIDE,
    GARBAGE, /* so far */
    KEPT,
    UNCOLLECTABLE
};

struct cycles {
    struct graph *graph;
    uint8_t *states; /* by node, of STATE_BITS each */
    GArray *stack;
};

static bool is_object(const struct graph *graph, uint32_t node)
{
    return graph_node(graph, node)->flags & NODE_OBJECT;
}

static enum state state_of(const struct cycles *cycles, uint32_t node)
{
    return cycles->states[node / STATES_IN_BYTE] >> node % STATES_IN_BYTE * STATE_BITS & STATE_MASK;
}

static void set_state(struct cycles *cycles, uint32_t node, enum state state)
{
    cycles->states[node / STATES_IN_BYTE] ^= (state_of(cycles, node) ^ state)
                                             << node % STATES_IN_BYTE * STATE_BITS;
}

/* Moves on to the first node that is not OUTSIDE, and returns whether there is one. */
static bool find_member(const struct cycles *cycles, uint32_t *node)
{
    while (*node < cycles->graph->nodes->len && !state_of(cycles, *node))
        *node = (cycles->states[*node / STATES_IN_BYTE] ? *node : *node | (STATES_IN_BYTE - 1)) + 1;
    return *node < cycles->graph->nodes->len;
}

static enum opacity opacity_of(const struct graph *graph, uint32_t node)
{
    return is_object(graph, node) ? graph_kind_at(graph, graph_node(graph, node)->kind)->opacity
                                  : HIDES_NOTHING;
}

/* A type that tells the collector of its references may keep them in its runtime's buffers. */
static void join_buffers(struct cycles *cycles, uint32_t from, int depth)
{
    FOR_EACH_EDGE (edge, cycles->graph, from) {
        const struct node *to = graph_node(cycles->graph, edge.to);

        if (!is_unclaimed(to) || state_of(cycles, edge.to) ||
            to->flags & (NODE_OBJECT | NODE_SPARE) || edge.is_interior ||
            (depth == 0 && to->kind != KIND_BUFFER))
            continue;
        set_state(cycles, edge.to, GARBAGE);
        if (depth + 1 < BUFFER_DEPTH)
            join_buffers(cycles, edge.to, depth + 1);
    }
}

static void count_references(const struct cycles *cycles, int change)
{
    for (uint32_t node = 0; find_member(cycles, &node); node++) {
        if (graph_node(cycles->graph, node)->flags & NODE_NAMESPACE)
            continue;
        FOR_EACH_EDGE (edge, cycles->graph, node)
            if (state_of(cycles, edge.to) && is_object(cycles->graph, edge.to))
                graph_node(cycles->graph, edge.to)->references += change;
    }
}

static void keep(struct cycles *cycles, uint32_t start, enum state state)
{
    if (state_of(cycles, start) != GARBAGE)
        return;
    set_state(cycles, start, state);
    for (g_array_append_val(cycles->stack, start); cycles->stack->len;) {
        uint32_t from = pop_node(cycles->stack);

        FOR_EACH_EDGE (edge, cycles->graph, from) {
            if (state_of(cycles, edge.to) != GARBAGE)
                continue;
            set_state(cycles, edge.to, state);
            g_array_append_val(cycles->stack, edge.to);
        }
    }
}

/* ---- Cycles that the collector cannot see ---- */

static bool is_hidden(const struct cycles *cycles, uint32_t from, const struct edge_list *edge)
{
    enum opacity opacity = opacity_of(cycles->graph, from);

    return state_of(cycles, edge->to) == GARBAGE &&
           (opacity == HIDES_ALL || (opacity == HIDES_ITEMS && edge->label == LABEL_ITEM));
}

struct visit {
    struct edge_list edges;
    uint32_t node, order;
};

/* Tarjan's strongly connected components. Those that are finished are numbered from the top. */
struct components {
    uint32_t *numbers; /* by node: 0, the lowest order that it reaches, and at last its component */
    uint32_t next_order, next_component;
    GArray *visits, *open;
};

static void begin_visit(const struct cycles *cycles, struct components *found, uint32_t node)
{
    struct visit visit = {graph_edges(cycles->graph, node), node, ++found->next_order};

    found->numbers[node] = visit.order;
    g_array_append_val(found->visits, visit);
    g_array_append_val(found->open, node);
}

static void end_visit(struct components *found, struct visit visit)
{
    g_array_set_size(found->visits, found->visits->len - 1);
    if (found->numbers[visit.node] == visit.order) {
        for (uint32_t member = NO_NODE; member != visit.node;)
            found->numbers[member = pop_node(found->open)] = found->next_component;
        found->next_component--;
    } else {
        uint32_t parent = g_array_index(found->visits, struct visit, found->visits->len - 1).node;

        found->numbers[parent] = MIN(found->numbers[parent], found->numbers[visit.node]);
    }
}

static void find_components(const struct cycles *cycles, struct components *found, uint32_t start)
{
    if (!found->numbers[start])
        begin_visit(cycles, found, start);
    while (found->visits->len) {
        struct visit *visit = &g_array_index(found->visits, struct visit, found->visits->len - 1);

        if (!graph_next_edge(cycles->graph, &visit->edges))
            end_visit(found, *visit);
        else if (state_of(cycles, visit->edges.to) != GARBAGE)
            continue;
        else if (!found->numbers[visit->edges.to])
            begin_visit(cycles, found, visit->edges.to);
        else
            found->numbers[visit->node] =
                MIN(found->numbers[visit->node], found->numbers[visit->edges.to]);
    }
}

/* A hidden reference looks to the collector like one from outside, so its cycle stays for ever. */
static void keep_uncollectable(struct cycles *cycles)
{
    /* Only pages with a node that a hidden reference leads to are ever written. */
    uint32_t *numbers = g_new0(uint32_t, cycles->graph->nodes->len);
    g_autoptr(GArray) visits = ARRAY_OF(struct visit), open = ARRAY_OF(uint32_t);
    struct components found = {numbers, 0, UINT32_MAX, visits, open};

    for (uint32_t node = 0; find_member(cycles, &node); node++) {
        if (state_of(cycles, node) != GARBAGE || opacity_of(cycles->graph, node) == HIDES_NOTHING)
            continue;
        FOR_EACH_EDGE (edge, cycles->graph, node) {
            if (!is_hidden(cycles, node, &edge))
                continue;
            find_components(cycles, &found, node);
            if (numbers[node] == numbers[edge.to])
                keep(cycles, node, UNCOLLECTABLE);
        }
    }
    g_free(numbers);
}

void cycles_claim(struct trace *trace, uint32_t label, bool is_strict)
{
    struct graph *graph = trace->graph;
    g_autoptr(GArray) stack = ARRAY_OF(uint32_t);
    uint8_t *states = g_new0(uint8_t, graph->nodes->len / STATES_IN_BYTE + 1);
    struct cycles cycles = {graph, states, stack};

    for (uint32_t node = 0; node < graph->nodes->len; node++)
        if (is_unclaimed(graph_node(graph, node)) && is_object(graph, node))
            set_state(&cycles, node, GARBAGE);
    for (uint32_t node = 0; find_member(&cycles, &node); node++)
        if (!is_strict && is_object(graph, node) && opacity_of(graph, node) == HIDES_NOTHING)
            join_buffers(&cycles, node, 0);
    count_references(&cycles, -1);
    for (uint32_t node = 0; find_member(&cycles, &node); node++) {
        int32_t from_elsewhere = is_object(graph, node) ? graph_node(graph, node)->references : 0;

        if (is_strict ? from_elsewhere != 0 : from_elsewhere > 0)
            keep(&cycles, node, KEPT);
    }
    count_references(&cycles, 1);
    keep_uncollectable(&cycles);
    for (uint32_t node = 0; find_member(&cycles, &node); node++) {
        struct node *member = graph_node(graph, node);

        member->flags &= ~NODE_SEALED;
        if (state_of(&cycles, node) == UNCOLLECTABLE)
            member->flags |= NODE_SEALED;
        else if (state_of(&cycles, node) == GARBAGE && is_object(graph, node))
            trace_garbage(trace, node, label);
    }
    g_free(states);
}
