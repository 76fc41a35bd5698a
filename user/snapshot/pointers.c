#include "snapshot/pointers.h"

/* Swift keeps flags in a pointer's top byte, and a side table's address shifted right. */
#define SWIFT_ADDRESS_BITS 56
#define SWIFT_HAS_SIDE_TABLE 3
#define SWIFT_SIDE_TABLE_SHIFT 3

struct reading_words {
    struct scan *scan;
    pointer_visitor *visit;
    void *data;
    uint64_t before[2]; /* the last two words */
};

void visit_pointer(struct scan *scan, uint64_t word, uint64_t address, pointer_visitor *visit,
                   void *data)
{
    struct range block;

    if (scan->has_swift && word >> SWIFT_ADDRESS_BITS) {
        bool may_be_side_table = word >> 62 == SWIFT_HAS_SIDE_TABLE;

        word &= (1ULL << SWIFT_ADDRESS_BITS) - 1;
        if (may_be_side_table && word >> 44 == 0)
            visit_pointer(scan, word << SWIFT_SIDE_TABLE_SHIFT, address, visit, data);
    }
    uint32_t node = graph_find_tagged(scan->graph, &word, &block);

    if (node != NO_NODE)
        visit(data, &(struct pointer){address, word, node, label_of_pointer(word, block), block});
}

/*
 * A vector is three pointers: to its block, into it, and to its end. Where blocks have no headers,
 * that end is the start of a neighbour, which the vector does not hold.
 */
static bool ends_vector(struct scan *scan, uint64_t start, uint64_t middle, uint64_t end)
{
    struct range block;

    return start < end && start <= middle && middle <= end &&
           graph_find(scan->graph, start, &block) != NO_NODE && block.start == start &&
           block.end == end;
}

static void visit_words(void *data, uint64_t address, const uint64_t *words, size_t count)
{
    struct reading_words *reading = data;
    uint64_t *before = reading->before;

    for (size_t i = 0; i < count; i++) {
        uint64_t next = i + 1 < count ? words[i + 1] : 0;

        /* A full vector has its end twice. */
        if (words[i] >= PAGE_BYTES && !ends_vector(reading->scan, before[0], before[1], words[i]) &&
            !(next == words[i] && ends_vector(reading->scan, before[1], next, next)))
            visit_pointer(reading->scan, words[i], address + 8 * i, reading->visit, reading->data);
        before[0] = before[1];
        before[1] = words[i];
    }
}

void visit_pointers(struct scan *scan, struct range range, pointer_visitor *visit, void *data)
{
    space_visit(scan->space, range, visit_words, &(struct reading_words){scan, visit, data, {0}});
}

struct linking {
    struct graph *graph;
    uint32_t from;
    uint64_t size;
};

static void add_edge(void *data, const struct pointer *pointer)
{
    const struct linking *linking = data;
    bool is_peer =
        size_class(pointer->block.end - pointer->block.start) == size_class(linking->size) &&
        !(graph_node(linking->graph, pointer->node)->flags & NODE_OBJECT);

    if (pointer->node != linking->from)
        graph_add_edge(linking->graph, pointer->node, is_peer ? LABEL_PEER : pointer->label);
}

void pointers_link_blocks(struct scan *scan)
{
    struct graph *graph = scan->graph;

    FOR_EACH (const struct series, series, graph->series) {
        for (uint32_t i = 0, node = series->first; i < series->count; i++, node++) {
            uint32_t begun = graph_begin_edges(graph);

            if (graph_node(graph, node)->flags &
                (NODE_FREE | NODE_OBJECT | NODE_TABLE | NODE_SPARE))
                continue;
            visit_pointers(scan, block_in(series, i), add_edge,
                           &(struct linking){graph, node, series->size});
            graph_end_edges(graph, node, begun);
        }
    }
}
