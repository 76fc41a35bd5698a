/*
 * Gives each block to the root with the shortest path to it. The links of a native list or tree
 * count as no step, or one stale pointer into its middle would take all that follows.
 */
#pragma once

#include "snapshot/paths.h"

/* Which references to follow. Each takes in those before it. */
enum reach {
    REACH_NAMES,       /* attributes, as long as they alone lead there */
    REACH_OWN_OBJECTS, /* any of an object that the program's own code holds */
    REACH_OBJECTS,
    REACH_ALL /* also the words of other blocks, which may only look like pointers */
};

struct trace {
    struct graph *graph;
    struct paths *paths;
    GArray *queue;    /* claimed nodes whose edges are still to be followed */
    GArray *offers;   /* struct offer */
    GArray *peers;    /* likewise, but at once */
    bool skips_older; /* an older block is left unclaimed, unless an object leads to it */
};

struct trace trace_new(struct graph *graph);
void trace_release(struct trace *trace);

static inline bool is_unclaimed(const struct node *node)
{
    return !(node->flags & (NODE_FREE | NODE_CLAIMED));
}

/* These do nothing to a node that is claimed already. In the first, the label is the node's. */
void trace_named_root(struct trace *trace, uint32_t node, uint32_t label);
void trace_root(struct trace *trace, uint32_t node, uint32_t label);
/* A root for the next trace_spread(). One that points into another's list gives way to that. */
void trace_offer_root(struct trace *trace, uint32_t node, uint32_t label);
void trace_spread(struct trace *trace, enum reach reach);

/*
 * Claims the unclaimed objects whose references all come from each other, as a collector would
 * find them. If `is_strict`, an object with more edges than references is not taken for one.
 */
void trace_cycles(struct trace *trace, uint32_t label, bool is_strict);
/* Once holders have names: sets NODE_SHARED on the objects that another holder reaches too. */
void trace_sharing(struct trace *trace);
