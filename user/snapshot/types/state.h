/* What the files of the typed walk share. */
#pragma once

#include "snapshot/rtti.h"
#include "snapshot/types/layout.h"
#include "snapshot/types/walk.h"

/* What is known of a batch's blocks, and so which checks are still to be made. */
enum arrival {
    AS_VARIABLE, /* no block at all */
    AS_NEWER,    /* than the graph, so it is read but not claimed */
    AS_PART,     /* of a container, which has checked it */
    AS_OBJECT,
    AS_SHARED, /* likewise, but it may follow a control block */
    AS_EXACT,  /* likewise, but it must fill its block */
    AS_ARRAY,  /* its block is larger than one object */
    AS_UNKNOWN
};

/* Distances. What owns a block is nearer to it than what merely points to it. */
enum {
    COST_LINK = 0,
    COST_OWNS = 1,
    COST_COUNTS = 2,
    COST_DOUBT = 8,
    COST_POINTS = 16,
    COST_BORROWS = 24,
    COST_CURSOR = 48, /* a local variable that points into a list or a tree */
    COST_ARRAY = 64,
    COST_SCALARS = 256,    /* a char pointer may point to anything */
    COST_UNKNOWN = 1 << 30 /* it waits for the typed pointers of all roots */
};

struct item {
    uint64_t address; /* of the first element */
    struct range block;
    uint32_t node; /* NO_NODE on a stack, or in a block that is newer than the graph */
    uint32_t count;
    uint32_t wrap; /* after so many elements, they go on at the block's start; or 0 */
    uint32_t into; /* its block */
};

/* It has no padding, so that it compares as bytes. */
struct batch_key {
    struct layout *layout; /* NULL if it is not known */
    uint32_t from;         /* path */
    uint16_t kind;
    uint16_t arrival : 13;
    uint16_t is_table : 1; /* its items are the control bytes of hashbrown's tables */
    uint16_t is_doubtful : 1;
    uint16_t is_step : 1; /* of its own in the path, as a container is */
};

/* The blocks that have one type and one path. They are read together, in the order of addresses. */
struct batch {
    struct batch_key key;
    uint32_t path; /* NO_PATH until it is needed */
    bool is_queued;
    uint64_t cost, turn;
    uint32_t rank; /* of its root */

    GArray *items; /* may be NULL */
    uint8_t *bits; /* by node, for more items that are like `usual`; or NULL */
    struct item usual;
    uint64_t far_steps, patience; /* see chains.c */
};

/* A value whose slots are being followed. */
struct visit {
    struct typed_walk *walk;
    struct batch *batch;
    uint64_t address;
    uint64_t end;         /* of its block or variable */
    const uint8_t *bytes; /* those from `start` to `end`, in place of the target's; or NULL */
    uint64_t start;
};

#define RECENT_CHILDREN 4096
#define MAX_WAITING 64

struct typed_walk {
    struct scan *scan;
    struct graph *graph;
    struct layouts *layouts;
    GArray *roots;
    GHashTable *batches;
    GSequence *queue;
    GHashTable *classes; /* layouts or NULL, by the address of a vtable */
    GHashTable *outside; /* the values that were visited, and are in no node */
    /* Bits by node: they stay in the processor's cache, as the nodes do not. */
    uint8_t *typed, *closed;
    bool is_current;    /* `closed` is, as the trace has not run since it was made */
    bool has_leftovers; /* it has claimed blocks since the last typed_walk_finish() */
    bool only_names;    /* every block has its holder already */

    int64_t budget; /* of slots to read, which bounds what damaged debug data can ask for */
    uint64_t cost, turns;
    uint32_t rank;
    struct child {
        const struct batch *parent;
        const struct slot *slot;
        struct batch *batch;
    } recent[RECENT_CHILDREN];

    /* Pointers are looked up many at a time, so that their misses in the cache overlap. */
    struct waiting {
        struct visit visit;
        const struct slot *slot;
        uint64_t pointer;
    } waiting[MAX_WAITING];
    int waiting_count;
    struct {
        uint64_t holder, end;
        const struct layout *element;
    } last_array; /* that a pointer led to */
};

static inline uint32_t node_count(const struct typed_walk *walk)
{
    return walk->graph->nodes->len;
}

/* Whether the walk may still take the block. */
static inline bool is_open(const struct typed_walk *walk, uint32_t node)
{
    return !bits_have(walk->closed, node);
}

static inline bool has_edges(const struct typed_walk *walk, uint32_t node)
{
    return graph_node(walk->graph, node)->edges;
}

/* A node may have been linked after its edges were noted. */
static inline bool needs_visit(const struct typed_walk *walk, const struct layout *layout,
                               uint32_t node)
{
    return layout && layout->slots->len &&
           (has_edges(walk, node) || (layout->has_links && walk->scan->has_run));
}

/* batches.c */
void batches_init(struct typed_walk *walk);
/* NULL if there are too many. */
struct batch *batch_for(struct typed_walk *walk, struct batch_key key);
uint32_t batch_path(struct typed_walk *walk, struct batch *batch);
uint16_t layout_kind(struct typed_walk *walk, struct layout *layout);
uint16_t array_kind(struct typed_walk *walk, struct layout *element);
uint32_t path_after(struct typed_walk *walk, uint32_t from, const struct member *member);
void batch_claim(struct typed_walk *walk, struct batch *batch, uint32_t node);
/* `cost` is added to that of what is being visited. */
void batch_offer(struct typed_walk *walk, struct batch *batch, struct item item, unsigned cost);
/* Offers the block without a type, after all that have one. */
void batch_demote(struct typed_walk *walk, const struct batch *batch, struct item item);
/* Those that cost less than `limit`. */
void batches_run(struct typed_walk *walk, uint64_t limit);

/* settle.c: checks that the block is what the batch expects, claims it, and visits it. */
void settle(struct typed_walk *walk, struct batch *batch, struct item item);
static inline struct visit visit_of(struct typed_walk *walk, struct batch *batch,
                                    const struct item *item)
{
    return (struct visit){walk, batch, item->address, .start = item->block.start,
                          .end = item->block.end};
}
/* Whether the value at `offset` has addresses where its type has pointers. */
bool is_plausible(const struct visit *visit, uint64_t offset);
/* Visits the elements that the item has in use. */
void visit_item(struct typed_walk *walk, struct batch *batch, const struct item *item);

/* outside.c */
/* Makes the item one without a node, if its address may be in a block that was made meanwhile. */
bool as_newer(struct typed_walk *walk, struct item *item, bool must_be_in_heap);
bool as_on_stack(struct typed_walk *walk, struct item *item);
void outside_visit(struct typed_walk *walk, const struct batch *batch, struct item item);

/* classes.c: each is NULL if debug data does not describe the type. */
struct layout *layout_of_class(struct typed_walk *walk, uint64_t vtable);
struct layout *layout_of_trait(struct typed_walk *walk, uint64_t vtable);

/* visit.c */
uint64_t visit_word(const struct visit *visit, uint64_t offset);
void visit_elements(struct visit *visit, uint64_t count);
/* Follows the pointers that the visits so far have read. */
void visits_flush(struct typed_walk *walk);
/* Speeds up the search for those of the words that may be addresses. */
void prefetch_blocks(const struct typed_walk *walk, const uint64_t *words, size_t count);
/* False unless `address` is in a block that is open. */
bool find_item(struct typed_walk *walk, uint64_t address, struct item *item);
/* The batch that a slot leads to; or NULL. */
struct batch *child_batch(struct visit *visit, const struct slot *slot);
unsigned slot_cost(const struct visit *visit, const struct slot *slot);

/* containers.c */
void follow_container(struct visit *visit, const struct slot *slot, uint64_t pointer);

/* chains.c: before each round of a batch's items. May replace them. */
void chains_shorten(struct typed_walk *walk, struct batch *batch);
