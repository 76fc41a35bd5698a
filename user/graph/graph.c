#include "graph/graph.h"

#define MAX_NODES (1U << 30)
#define MAX_OBJECT_HEADER 39 /* with a tag in the low bits */

struct graph *graph_new(void)
{
    struct graph *graph =
        NEW(struct graph, .nodes = COLUMN_OF(struct node), .places = series_table_new(),
            .edges = {COLUMN_OF(uint8_t), COLUMN_OF(uint32_t), .wide = COLUMN_OF(uint32_t)});

    graph->series = graph->places->all;
    graph_add_names(graph);
    /* A group's offset is 0 until it has edges. */
    column_append(graph->edges.bytes, 2);
    return graph;
}

void graph_free(struct graph *graph)
{
    column_free(graph->nodes);
    series_table_free(graph->places);
    column_free(graph->edges.bytes);
    column_free(graph->edges.groups);
    column_free(graph->edges.wide);
    g_clear_pointer(&graph->short_sizes, g_hash_table_unref);
    graph_free_names(graph);
    g_free(graph);
}

uint32_t graph_add_series(struct graph *graph, struct series *blocks, uint16_t kind, uint16_t flags)
{
    struct column *groups = graph->edges.groups;

    blocks->first = graph->nodes->len;
    graph->is_full |= blocks->count > MAX_NODES - blocks->first;
    if (!blocks->count || blocks->count > MAX_NODES - blocks->first)
        return NO_NODE;
    /* A pointer to an empty block holds it. */
    blocks->gap += !blocks->size;

    struct node *nodes = column_append(graph->nodes, blocks->count);

    for (uint32_t i = 0; i < blocks->count; i++)
        nodes[i] = (struct node){.kind = kind, .flags = flags};
    column_append(groups, (graph->nodes->len + EDGE_GROUP - 1) / EDGE_GROUP - groups->len);
    series_add(graph->places, blocks);
    return blocks->first;
}

void graph_sort(struct graph *graph)
{
    series_sort(graph->places);
    graph->sorted = graph->series->len;
}

uint32_t graph_find(struct graph *graph, uint64_t address, struct range *block)
{
    uint32_t node;

    return address >> ADDRESS_BITS == 0 && series_may_hold(graph->places, address) &&
                   series_find(graph->places, address, &node, block)
               ? node
               : NO_NODE;
}

struct range graph_block_of(struct graph *graph, uint32_t node)
{
    return series_block_of(graph->places, node);
}

uint32_t graph_find_tagged(struct graph *graph, uint64_t *word, struct range *block)
{
    uint64_t address = *word & ((1ULL << ADDRESS_BITS) - 1);
    /* A tag in the low bits may lead past the end of a tiny block. */
    uint32_t node = graph_find(graph, address & ~7ULL, block);

    /* Text and numbers have any top bits, so only the address of a block or its object counts. */
    if (node != NO_NODE && address != *word &&
        (address - block->start > MAX_OBJECT_HEADER || address % 16 >= 8))
        return NO_NODE;
    *word = address;
    return node;
}

bool graph_shorten(struct graph *graph, uint32_t node, uint64_t size)
{
    if (!graph->short_sizes)
        graph->short_sizes = g_hash_table_new(NULL, NULL);
    return size >= PAGE_BYTES &&
           g_hash_table_insert(graph->short_sizes, GUINT_TO_POINTER(node), GSIZE_TO_POINTER(size));
}
