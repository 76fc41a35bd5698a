/*
 * Gives each block to the root with the shortest path to it. The links of a native list or tree
 * count as no step, or one stale pointer into its middle would take all that follows.
 */
#pragma once

#include "graph/depths.h"
#include "graph/paths.h"

/* Which references to follow. */
enum reach {
    REACH_NAMES,       /* attributes, as long as they alone lead there */
    REACH_OWN_OBJECTS, /* any of an object that the program's own code holds */
    REACH_OBJECTS,
    /* The words of other blocks may be stale, above all those that point into the middle of one. */
    REACH_OWN_STARTS,
    REACH_STARTS,
    REACH_HEADERS, /* and those that point just past a header, or from an object far in */
    REACH_FAR,
    REACH_ALL
};

struct trace {
    struct graph *graph;
    struct paths *paths;
    GArray *queue;     /* claimed nodes whose edges are still to be followed */
    GArray *peers;     /* likewise, but at once */
    GArray *last;      /* likewise, but after all others: garbage and its parts */
    GArray *offers;    /* struct offer */
    GArray *postponed; /* struct claim, of unlisted blocks */
    bool skips_older;  /* an older block is left unclaimed, unless an object leads to it */
    struct depths depths;
    uint8_t *object_marks; /* see object_marks.h; may be NULL */
};

struct trace trace_new(struct graph *graph);
void trace_release(struct trace *trace);

static inline bool is_unclaimed(const struct node *node)
{
    return !(node->flags & (NODE_FREE | NODE_CLAIMED));
}

static inline uint32_t pop_node(GArray *stack)
{
    return g_array_index(stack, uint32_t, --stack->len);
}

/* For an unclaimed node. The next trace_spread() follows its edges. */
void trace_claim(struct trace *trace, uint32_t node, uint32_t path);
/* These do nothing to a node that is claimed already. In the first, the label is the node's. */
void trace_named_root(struct trace *trace, uint32_t node, uint32_t label);
void trace_root(struct trace *trace, uint32_t node, uint32_t label);
/* A root for the next trace_spread(). One that points into another's list gives way to that. */
void trace_offer_root(struct trace *trace, uint32_t node, uint32_t label);
/* Makes the claims that were put off: those on unlisted blocks, and all that lies behind them. */
void trace_resume(struct trace *trace);
void trace_spread(struct trace *trace, enum reach reach);
/*
 * Claims the native blocks that lead back to a block of an object's, as the parts of a database
 * lead to its handle. A stale pointer from elsewhere may be a shorter way in, but hardly has a
 * short way back.
 */
void trace_handles(struct trace *trace);

/* Garbage has its own parts, but no claim on the objects that something else holds. */
void trace_garbage(struct trace *trace, uint32_t node, uint32_t label);
/* Claims what is left of the blocks that garbage leads to, and then opens the sealed ones. */
void trace_garbage_parts(struct trace *trace);
