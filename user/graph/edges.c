#include "graph/graph.h"

#define MAX_EDGE_BYTES (UINT32_MAX - 64)
#define ROOM_FOR_EDGE 24 /* two numbers, and what is read past the last */
#define NUMBER_TAG_BITS 2

static void write_number(struct column *bytes, uint64_t number)
{
    unsigned tag = (number >= 1 << 6) + (number >= 1 << 14) + (number >= 1 << 30);
    uint64_t word = number << NUMBER_TAG_BITS | tag;

    memcpy(bytes->data + bytes->len, &word, sizeof(word));
    bytes->len += 1 + tag + tag / 2;
}

void graph_open_edges(struct graph *graph, uint32_t node)
{
    struct edge_store *store = &graph->edges;

    store->node = store->origin = node;
    store->count = 0;
    store->begun = store->bytes->len;
}

void graph_add_edge(struct graph *graph, uint32_t to, uint32_t label)
{
    struct edge_store *store = &graph->edges;
    int32_t distance = (int32_t)(to - store->origin);
    uint64_t folded = (uint32_t)distance << 1 ^ (uint32_t)(distance >> 31);
    enum edge_code code = label == LABEL_ITEM      ? CODE_ITEM
                          : label == LABEL_POINTER ? CODE_POINTER
                          : label == LABEL_PEER    ? CODE_PEER
                                                   : CODE_OTHER;

    graph->is_full |= store->bytes->len > MAX_EDGE_BYTES;
    if (to == NO_NODE || store->bytes->len > MAX_EDGE_BYTES)
        return;
    column_reserve(store->bytes, ROOM_FOR_EDGE);
    store->last = store->bytes->len;
    write_number(store->bytes, folded << 3 | code << 1);
    if (code == CODE_OTHER)
        write_number(store->bytes, label);
    if (++store->count >= EDGES_FROM_NODE)
        store->origin = to;
}

static void widen(struct graph *graph, uint32_t first, uint32_t *group)
{
    uint32_t row = graph->edges.wide->len / EDGE_GROUP;
    uint32_t *offsets = column_append(graph->edges.wide, EDGE_GROUP);

    for (uint32_t i = 0; i < EDGE_GROUP && first + i < graph->nodes->len; i++)
        offsets[i] = *group + graph_node(graph, first + i)->edges - 1;
    *group = row << 1 | GROUP_IS_WIDE;
}

void graph_close_edges(struct graph *graph)
{
    struct edge_store *store = &graph->edges;
    struct node *node = graph_node(graph, store->node);
    uint32_t *group = graph_group(graph, store->node), place = store->node % EDGE_GROUP;

    node->edges = 0;
    if (!store->count)
        return;
    store->bytes->data[store->last] |= 1 << NUMBER_TAG_BITS;
    if (!*group)
        *group = store->begun & ~GROUP_IS_WIDE;
    if (!(*group & GROUP_IS_WIDE) && store->begun - *group >= UINT8_MAX)
        widen(graph, store->node - place, group);
    if (*group & GROUP_IS_WIDE)
        *graph_wide_offset(graph, store->node) = store->begun;
    node->edges = *group & GROUP_IS_WIDE ? 1 : store->begun - *group + 1;
}

struct edge_cursor graph_prefetch_targets(const struct graph *graph, struct edge_cursor cursor,
                                          uint32_t count)
{
    for (uint32_t label; cursor.next && count; count--)
        prefetch(graph_node(graph, edges_read(&cursor, &label)));
    return cursor;
}
