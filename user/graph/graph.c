#include "graph/graph.h"
#include "processor.h"

#define MAX_NODES (1U << 30)
#define MAX_EDGE_WORDS (1U << 31)
#define MAX_OBJECT_HEADER 39 /* with a tag in the low bits */
#define HINTS (1 << 16)
#define HINT_BYTES 16384

struct graph *graph_new(void)
{
    struct graph *graph =
        NEW(struct graph, .nodes = ARRAY_OF(struct node), .series = ARRAY_OF(struct series),
            .edges = ARRAY_OF(uint32_t), .hints = g_new0(uint32_t, HINTS));

    graph_add_names(graph);
    g_array_append_vals(graph->edges, &(uint32_t){EDGES_END}, 1);
    return graph;
}

void graph_free(struct graph *graph)
{
    g_array_unref(graph->nodes);
    g_array_unref(graph->series);
    g_array_unref(graph->edges);
    graph_free_names(graph);
    g_free(graph->hints);
    g_free(graph);
}

static bool continues(const struct series *last, const struct series *next)
{
    return !next->is_pool && !last->is_pool && last->size == next->size && last->gap == next->gap &&
           block_in(last, last->count).start == next->start &&
           last->first + last->count == next->first;
}

uint32_t graph_add(struct graph *graph, struct series blocks, uint16_t kind, uint16_t flags)
{
    GArray *all = graph->series;
    struct series *last =
        all->len > graph->sorted ? &g_array_index(all, struct series, all->len - 1) : NULL;

    blocks.first = graph->nodes->len;
    if (!blocks.count || blocks.first + blocks.count > MAX_NODES)
        return NO_NODE;
    /* A pointer to an empty block holds it. */
    blocks.gap += !blocks.size;
    g_array_set_size(graph->nodes, blocks.first + blocks.count);
    for (uint32_t i = 0; i < blocks.count; i++)
        *graph_node(graph, blocks.first + i) = (struct node){.kind = kind, .flags = flags};
    if (last && continues(last, &blocks))
        last->count += blocks.count;
    else
        g_array_append_val(all, blocks);
    return blocks.first;
}

void graph_sort(struct graph *graph)
{
    if (graph->sorted != graph->series->len)
        g_array_sort(graph->series, compare_starts);
    graph->sorted = graph->series->len;
}

/* The last that starts by `address`. Pointers tend to be near earlier ones, hence the hints. */
static const struct series *series_near(struct graph *graph, uint64_t address)
{
    const struct series *all = (const struct series *)graph->series->data;
    uint32_t *hint = &graph->hints[address / HINT_BYTES % HINTS], low = 0, high = graph->sorted;

    if (high == 0 || address < all[0].start)
        return NULL;
    if (all[*hint].start <= address) {
        uint32_t step = 1;

        for (low = *hint; low + step < high && all[low + step].start <= address; step *= 2)
            low += step;
        high = MIN(high, low + step);
    } else {
        high = *hint;
    }
    while (high - low > 1) {
        uint32_t middle = low + (high - low) / 2;

        *(all[middle].start <= address ? &low : &high) = middle;
    }
    /* Most words that are no pointers lie beyond the last. */
    if (low + 1 < graph->sorted)
        *hint = low;
    return &all[low];
}

uint32_t graph_find(struct graph *graph, uint64_t address, struct range *block)
{
    const struct series *series = address >> ADDRESS_BITS ? NULL : series_near(graph, address);

    if (!series)
        return NO_NODE;
    uint64_t into = address - series->start, stride = series->size + series->gap;

    if (into >= series->count * stride)
        return NO_NODE;
    /* Narrow division is several times as fast. */
    uint32_t index = (into | stride) >> 32 ? into / stride : (uint32_t)into / (uint32_t)stride;

    *block = block_in(series, index);
    return address < block->end || address == block->start ? series->first + index : NO_NODE;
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

uint32_t graph_begin_edges(const struct graph *graph)
{
    return graph->edges->len;
}

void graph_add_edge(struct graph *graph, uint32_t to, uint32_t label)
{
    uint32_t words[] = {EDGE_IS_LABEL | label, to};
    bool is_plain = label == LABEL_ITEM;

    if (graph->edges->len < MAX_EDGE_WORDS && to != NO_NODE)
        g_array_append_vals(graph->edges, words + is_plain, 2 - is_plain);
}

void graph_end_edges(struct graph *graph, uint32_t node, uint32_t begun)
{
    graph_node(graph, node)->edges = graph->edges->len > begun ? begun : 0;
    if (graph->edges->len > begun)
        g_array_append_vals(graph->edges, &(uint32_t){EDGES_END}, 1);
}

void graph_open_edges(struct graph *graph, uint32_t node)
{
    graph->open_node = node;
    graph->open_edges = graph_begin_edges(graph);
}

void graph_close_edges(struct graph *graph)
{
    graph_end_edges(graph, graph->open_node, graph->open_edges);
}

uint32_t label_of_pointer(uint64_t word, struct range block)
{
    uint64_t into = word - block.start;

    if (into == 8)
        return LABEL_PAST_LENGTH;
    /* The low bits of an aligned address are free for a tag. */
    return into % 16 >= 8 ? LABEL_INTERIOR : MIN(LABEL_POINTER + into / 16, LABEL_INTERIOR);
}
