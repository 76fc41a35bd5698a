/* One look at a process's heap: its blocks, and what holds each. docs/holders.md has the rules. */
#pragma once

#include "allocator/heaps.h"
#include "probe/thread_list.h"
#include "profile/holdings.h"
#include "runtime/object_reader.h"
#include "snapshot/known_files.h"
#include "snapshot/rtti.h"

struct scan_request {
    pid_t pid, thread;
    const char *comm;
    const struct thread_lister *lister; /* may be NULL */
    bool is_held;                       /* at its end, so it does not run meanwhile */
    bool is_rough; /* one look will do if it leaves little in doubt, which then passes for leaked */
    int64_t trifle_bytes; /* a smaller leak is not worth a third look, and stays unsettled */
    gint64 deadline;      /* for the looks after the second, at a process that runs; 0: the usual */

    /* Of a profile. Returns a new array of its live blocks: elements that begin with a range. */
    GArray *(*list_blocks)(void *data);
    /* Of a profile. Tells apart the blocks that start there at different times; 0 for none. */
    uint64_t (*origin_at)(void *data, uint64_t address);
    void *data;
    bool has_older_blocks; /* any that are not listed predate the profile */

    /* Set by scan_prepare(). */
    struct known_files *known; /* the caller may bring one, to share it among processes */
    GArray *early_roots;       /* for a profile; may be NULL */
    int64_t cpu_time_before;
};

struct scan {
    const struct scan_request *request;
    struct space *space;
    GArray *files;          /* struct loaded_file */
    GArray *threads;        /* struct thread_state */
    GArray *stacks;         /* struct thread_stack */
    GArray *covered;        /* ranges that hold no root: heaps, and the dead ends of stacks */
    GArray *runtime_ranges; /* the pools of a runtime's own allocator */
    GArray *heap_ranges;    /* those pools, and the heaps that were walked */
    GArray *early_roots;    /* may be NULL */
    GArray *listed;         /* from list_blocks(), by address; or NULL */
    GArray *detours;        /* struct detour */
    struct graph *graph;
    struct trace trace;
    uint32_t linked_nodes;
    uint8_t *vector_blocks; /* bits for those nodes, of vector_ends.c; may be NULL */
    struct rtti *rtti;
    struct typed_walk *walk; /* claims.c makes it; may be NULL */
    uint32_t unreachable;    /* its label */

    struct runtime_heap runtime;
    struct heaps *heaps;
    struct heap_usage native;               /* of the heaps that were walked */
    const struct collected_heap *collected; /* or NULL */
    GArray *collected_ranges;
    bool has_swift;
    const char *unwalked_allocator; /* the name of one that the process uses; or NULL */
    bool has_run;                   /* the process, meanwhile */
    bool is_restless;    /* it moved its pointers too fast for any block to be called lost */
    int64_t torn_bytes;  /* that made no sense: they were damaged, or changing */
    int64_t moved_bytes; /* of the largest table that is in no row, as it moved meanwhile */
    int64_t live_bytes, leaked_bytes, anonymous_bytes, unsettled_bytes, swapped_bytes;
};

struct verdict {
    const char *holder; /* lives as long as the scan; NULL if no block is there */
    bool is_leaked;
    bool is_retained; /* by that holder alone */
};

#define USUAL_TORN_BYTES (1 << 20) /* in a process that runs */

static inline bool scan_has_objects(const struct scan *scan)
{
    return scan->runtime.reader && !scan->runtime.problem;
}

/* The exit of one thread kills the others wherever they are, also inside the allocator. */
static inline bool scan_may_be_mid_change(const struct scan *scan)
{
    return scan->has_run || (scan->request->is_held && scan->threads->len > 1);
}

static inline uint32_t scan_verdict_label(struct scan *scan, const char *holder)
{
    return graph_label(scan->graph, holder, STYLE_VERDICT, false);
}

/* To be called while the blocks that the process makes still get into list_blocks(). */
void scan_prepare(struct scan_request *request);
void scan_request_release(struct scan_request *request);

struct scan *scan_process(const struct scan_request *request, GError **error);
void scan_free(struct scan *scan);

/* The enum process_trait bits that the process's program and C library give. */
unsigned scan_traits(const struct scan *scan);
/* The counters that the scan has measured. */
unsigned scan_counters(const struct scan *scan);
struct verdict scan_verdict(const struct scan *scan, uint32_t node);
/* Adds blocks that got this verdict to those of the counters that are measured. */
void verdict_count(struct verdict verdict, int64_t blocks, int64_t bytes,
                   struct counters *counters);
