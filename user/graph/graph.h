/* The blocks of a heap and the references between them, in 10 to 16 bytes a block. */
#pragma once

#include "graph/edges.h"
#include "graph/prefetch.h"
#include "graph/series.h"

#define NO_NODE UINT32_MAX
#define NODE_MOST_REFERENCES ((1 << 23) - 1)
#define MOST_WRAPPER_HEADER 64 /* bytes that a wrapper of malloc keeps before its caller's */

enum node_flag {
    NODE_FREE = 1 << 0, /* a place for a block, which holds none */
    NODE_OBJECT = 1 << 1,
    NODE_TABLE = 1 << 2,     /* an object reads it as part of itself, so it has no edges */
    NODE_NAMESPACE = 1 << 3, /* its owner repeats its edges, with names */
    NODE_SPARE = 1 << 4,     /* a dead object that its runtime keeps for reuse */
    NODE_OLDER = 1 << 5,     /* than the profile */
    NODE_TEXT = 1 << 6,      /* C code may hold it by the address of its characters */
    NODE_UNLISTED =
        1 << 7, /* in a profile of a process that runs: it may be another block by now */
    /* While it is traced. */
    NODE_CLAIMED = 1 << 8,
    NODE_PART = 1 << 9, /* its bytes count for an object, whose kind it has taken */
    NODE_SHARED = 1 << 10,
    NODE_SEALED = 1 << 11,    /* its counts prove that no root holds it, so any pointer is stale */
    NODE_FREE_LINK = 1 << 12, /* its first edge may be left from a list of free blocks */
};

struct node {
    union {
        struct {
            int32_t references : 24; /* as an object counts them, until it is claimed */
        };
        struct {
            uint32_t path : 24;
            uint32_t edges : 8; /* 0 if it has none; see struct edge_store */
        };
    };
    uint16_t kind;
    uint16_t flags : 13;
    uint16_t header : 3; /* before its object, in units of 16 bytes */
};

#define EDGES_AHEAD 32 /* in a list that is longer, so many targets are prefetched */

struct edge_list {
    struct edge_cursor at, ahead;
    uint32_t to, label;
    bool is_guess; /* a word that looks like a pointer, and may be stale */
    bool is_peer, is_interior;
    bool is_far; /* further in than a header would explain */
    bool is_doubtful;
};

struct graph {
    struct column *nodes;
    struct series_table *places;
    GArray *series; /* that table's */
    guint sorted;   /* so many of the series are in order */
    struct edge_store edges;
    GHashTable *short_sizes; /* by node, from graph_shorten(); may be NULL */
    bool is_full;            /* it has had no room for some block or edge */
    GArray *kinds, *labels;
    GHashTable *kind_numbers, *label_numbers;
    GHashTable *attributes; /* their labels, by name */
    GStringChunk *strings;
};

struct graph *graph_new(void);
void graph_free(struct graph *graph);

static inline struct node *graph_node(const struct graph *graph, uint32_t node)
{
    return &g_array_index(graph->nodes, struct node, node);
}

static inline const struct label *graph_label_at(const struct graph *graph, uint32_t label)
{
    return &g_array_index(graph->labels, struct label, label);
}

static inline const struct kind *graph_kind_at(const struct graph *graph, uint16_t kind)
{
    return &g_array_index(graph->kinds, struct kind, kind);
}

struct graph_block {
    uint32_t node;
    struct range range;
    uint64_t size;
    bool is_pool;
    uint32_t series, index; /* of the next */
};

static inline bool graph_next_block(const struct graph *graph, struct graph_block *block)
{
    if (block->series >= graph->series->len)
        return false;
    const struct series *series = &g_array_index(graph->series, struct series, block->series);

    block->node = series->first + block->index;
    block->range = block_in(series, block->index);
    block->size = block->range.end - block->range.start;
    if (graph->short_sizes && block->size > PAGE_BYTES) {
        void *size = g_hash_table_lookup(graph->short_sizes, GUINT_TO_POINTER(block->node));

        block->size = size ? GPOINTER_TO_SIZE(size) : block->size;
        block->range.end = block->range.start + block->size;
    }
    block->is_pool = series->is_pool;
    if (++block->index == series->count) {
        block->series++;
        block->index = 0;
    }
    return true;
}

/* By address, with the free places of pools. */
#define FOR_EACH_BLOCK(block, graph) \
    for (struct graph_block block = {0}; graph_next_block(graph, &block);)

/* Alike for a size that was asked for and the size of its chunk. */
static inline uint64_t size_class(uint64_t size)
{
    return (MAX(size, 24) + 7) / 16;
}

/* Smaller blocks of neighbouring classes are mostly of other types. */
#define LEAST_ROUGH_CLASS 16

/* Whether blocks can be peers. malloc gives a chunk whole if the rest would be too small for one.
 */
static inline bool classes_are_alike(uint64_t class, uint64_t other)
{
    return class == other ||
           (MIN(class, other) >= LEAST_ROUGH_CLASS && (class == other + 1 || other == class + 1));
}

/* Returns the first of the new nodes, or NO_NODE if there is no room. Nodes may move. */
uint32_t graph_add_series(struct graph *graph, struct series *blocks, uint16_t kind,
                          uint16_t flags);

/* Likewise. Inline, as a copy of a struct that was just written stalls the processor. */
static inline uint32_t graph_add(struct graph *graph, struct series blocks, uint16_t kind,
                                 uint16_t flags)
{
    return graph_add_series(graph, &blocks, kind, flags);
}

/* The functions below, and loops over blocks, see only the blocks that were added before this. */
void graph_sort(struct graph *graph);
/* The node that holds `address`, or NO_NODE. */
uint32_t graph_find(struct graph *graph, uint64_t address, struct range *block);
/* Likewise for a word that may have a tag in its top bits, which is then taken off. */
uint32_t graph_find_tagged(struct graph *graph, uint64_t *word, struct range *block);
/* Takes a binary search, unless the node is in or just after the series of the last call. */
struct range graph_block_of(struct graph *graph, uint32_t node);
/* Makes loops over blocks give only so much of one. False for under a page, or a second time. */
bool graph_shorten(struct graph *graph, uint32_t node, uint64_t size);

/* False for nearly all words that graph_find_tagged() would turn down. */
static inline bool graph_may_find(const struct graph *graph, uint64_t word)
{
    return series_may_hold(graph->places, word & ((1ULL << ADDRESS_BITS) - 1));
}

/* The edges that are added between these two are the node's, in place of any that it had. */
void graph_open_edges(struct graph *graph, uint32_t node);
void graph_add_edge(struct graph *graph, uint32_t to, uint32_t label);
void graph_close_edges(struct graph *graph);

/* The label of a word that merely points into a block. */
static inline uint32_t label_of_pointer(uint64_t word, struct range block)
{
    uint64_t into = word - block.start;

    if (into % 16 == 8 && into < MOST_WRAPPER_HEADER)
        return into == 8 ? LABEL_PAST_LENGTH : LABEL_PAST_HEADER;
    /* The low bits of an aligned address are free for a tag. */
    return into % 16 >= 8 ? LABEL_INTERIOR : MIN(LABEL_POINTER + into / 16, LABEL_INTERIOR);
}

/* Whether an edge or a root with this label holds the node. Only its owner holds a table. */
static inline bool label_holds(uint32_t label, const struct node *node)
{
    if (label < LABEL_POINTER || label > LABEL_PEER)
        return !(node->flags & NODE_FREE);
    if (node->flags & NODE_OBJECT)
        return label == LABEL_POINTER + (uint32_t)node->header || node->flags & NODE_TEXT;
    return !(node->flags & (NODE_FREE | NODE_TABLE));
}

/* Prefetches the targets of the next edges, and returns a cursor for those after. */
struct edge_cursor graph_prefetch_targets(const struct graph *graph, struct edge_cursor cursor,
                                          uint32_t count);

/* Passes over those that hold nothing, and gives pointers as LABEL_ITEM. */
static inline __attribute__((always_inline)) bool graph_next_edge(const struct graph *graph,
                                                                  struct edge_list *list)
{
    while (list->at.next) {
        uint32_t label;

        if (list->at.count && list->at.count % EDGES_AHEAD == 0)
            list->ahead = list->at.count == EDGES_AHEAD
                              ? graph_prefetch_targets(graph, list->at, 2 * EDGES_AHEAD)
                              : graph_prefetch_targets(graph, list->ahead, EDGES_AHEAD);
        list->to = edges_read(&list->at, &label);
        list->is_guess = label >= LABEL_POINTER && label <= LABEL_PEER;
        list->label = list->is_guess ? LABEL_ITEM : label;
        list->is_peer = label == LABEL_PEER;
        list->is_doubtful = label == LABEL_DOUBTFUL;
        list->is_far = label == LABEL_INTERIOR || list->is_doubtful;
        list->is_interior = label >= LABEL_POINTER && label <= LABEL_PAST_HEADER &&
                            label != LABEL_POINTER + (uint32_t)graph_node(graph, list->to)->header;
        if (label_holds(label, graph_node(graph, list->to)))
            return true;
    }
    return false;
}

static inline uint32_t *graph_group(const struct graph *graph, uint32_t node)
{
    return &g_array_index(graph->edges.groups, uint32_t, node / EDGE_GROUP);
}

static inline uint32_t *graph_wide_offset(const struct graph *graph, uint32_t node)
{
    return &g_array_index(graph->edges.wide, uint32_t,
                          *graph_group(graph, node) / 2 * EDGE_GROUP + node % EDGE_GROUP);
}

static inline struct edge_cursor graph_first_edge(const struct graph *graph, uint32_t node)
{
    uint32_t group = *graph_group(graph, node), own = graph_node(graph, node)->edges;

    if (!own)
        return (struct edge_cursor){0};
    uint32_t offset = group & GROUP_IS_WIDE ? *graph_wide_offset(graph, node) : group + own - 1;

    return (struct edge_cursor){(const uint8_t *)graph->edges.bytes->data + offset, .origin = node};
}

static inline struct edge_list graph_edges(const struct graph *graph, uint32_t node)
{
    return (struct edge_list){.at = graph_first_edge(graph, node)};
}

/* For a loop over all nodes and their edges: to be called with each node. */
static inline void graph_prefetch_sweep(const struct graph *graph, uint32_t node)
{
    if (node + EDGES_AHEAD < graph->nodes->len && graph_node(graph, node + EDGES_AHEAD)->edges)
        graph_prefetch_targets(graph, graph_first_edge(graph, node + EDGES_AHEAD), EDGES_FROM_NODE);
}

#define FOR_EACH_EDGE(edge, graph, node)                                \
    for (struct edge_list edge = {.at = graph_first_edge(graph, node)}; \
         graph_next_edge(graph, &edge);)
