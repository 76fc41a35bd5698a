#include "snapshot/claims.h"

#include "graph/cycles.h"
#include "graph/families.h"
#include "graph/sharing.h"
#include "snapshot/blocks.h"
#include "snapshot/detours.h"
#include "snapshot/globals.h"
#include "snapshot/locals.h"
#include "snapshot/roots.h"

#define WORTH_REREADING (1 << 20)

static void claim_flagged(struct scan *scan, uint16_t flag, uint32_t label)
{
    FOR_EACH (const struct node, node, scan->graph->nodes)
        if ((node->flags & flag) == flag && is_unclaimed(node))
            trace_root(&scan->trace, INDEX_OF(node), label);
}

/*
 * A block that the profile lacks may also be newer than it. If it has the size of the profile's, it
 * is most likely part of the same structure, which should not lose its name.
 */
static void doubt_age(struct scan *scan)
{
    g_autoptr(GHashTable) sizes = g_hash_table_new(NULL, NULL);

    for (int pass = 0; pass < 2; pass++) {
        FOR_EACH_BLOCK (block, scan->graph) {
            struct node *node = graph_node(scan->graph, block.node);
            void *size = GSIZE_TO_POINTER(size_class(block.size));

            if (block.is_pool)
                continue;
            if (pass == 0 && !(node->flags & NODE_OLDER))
                g_hash_table_add(sizes, size);
            else if (pass == 1 && node->flags & NODE_OLDER && g_hash_table_contains(sizes, size))
                node->flags ^= NODE_OLDER | NODE_UNLISTED;
        }
    }
}

int64_t claims_unclaimed_bytes(const struct scan *scan)
{
    int64_t bytes = 0;

    FOR_EACH (const struct node, node, scan->graph->nodes) {
        if (!is_unclaimed(node))
            continue;
        struct range block = graph_block_of(scan->graph, INDEX_OF(node));

        bytes += (int64_t)MAX(block.end - block.start, 1);
    }
    return bytes;
}

/* How much a target that ran may have hidden from us by moving a table. */
static int64_t bytes_in_doubt(const struct scan *scan)
{
    /* In a profile, the blocks that are older or newer than it would all look moved. */
    return scan->has_run && heaps_any_walked(scan->heaps) && !scan->request->has_older_blocks
               ? claims_unclaimed_bytes(scan)
               : 0;
}

/*
 * A library's objects often point into its registry, which is a static variable's. So their native
 * blocks, which still wait in the queue, compete with static data by nearness and lose a tie.
 */
static GArray *queue_static_first(struct scan *scan)
{
    g_autoptr(GArray) of_objects = scan->trace.queue;

    scan->trace.queue = ARRAY_OF(uint32_t);

    GArray *inside = roots_claim_static(scan);

    families_claim(&scan->trace);
    trace_spread(&scan->trace, REACH_OBJECTS);
    g_array_append_vals(scan->trace.queue, of_objects->data, of_objects->len);
    return inside;
}

static void reread_static(struct scan *scan)
{
    int64_t in_doubt = bytes_in_doubt(scan);

    if (in_doubt) {
        roots_reread_static(scan, in_doubt >= WORTH_REREADING ? WHOLE_TABLE : TABLE_HEAD);
        trace_spread(&scan->trace, REACH_ALL);
    }
}

/* In a profile, a structure that a global keeps through older blocks is no passing local's. */
static void claim_older(struct scan *scan)
{
    struct trace *trace = &scan->trace;

    trace_resume(trace);
    trace_spread(trace, REACH_ALL);
    trace->skips_older = false;
    claim_flagged(scan, NODE_OLDER,
                  graph_label(scan->graph, HOLDER_OLDER, STYLE_NATIVE_ROOT, false));
    trace_spread(trace, REACH_ALL);
}

/* A pointer into the middle of a pool, as to one of Perl's values, does not own the pool. */
static void claim_owners(struct scan *scan, const GArray *variables)
{
    g_autoptr(GArray) inside = queue_static_first(scan);

    variables_offer(scan, variables, RANK_OWNER);
    if (scan->collected)
        roots_claim_collected(scan);
    trace_spread(&scan->trace, REACH_STARTS);
    roots_offer_inner(scan, inside);
    trace_spread(&scan->trace, REACH_ALL);
    reread_static(scan);
}

static void claim_variables(struct scan *scan)
{
    g_autoptr(GArray) variables = variables_new();

    /* An interpreter's native frames mean nothing to those who write in its language. */
    if (!scan->runtime.reader) {
        globals_list(scan, variables);
        locals_list(scan, variables);
    }
    for (enum root_rank rank = 0; rank < RANK_COUNT; rank++) {
        if (rank == RANK_MAIN_THREAD && scan->request->has_older_blocks)
            claim_older(scan);
        variables_claim_typed(scan, variables, rank);
        if (rank == RANK_OWNER) {
            claim_owners(scan, variables);
            continue;
        }
        if (rank == RANK_LIBC)
            roots_claim_libc(scan);
        variables_offer(scan, variables, rank);
        trace_spread(&scan->trace, REACH_ALL);
    }
}

static void claim_static_and_threads(struct scan *scan)
{
    claim_variables(scan);
    roots_claim_threads(scan);
    trace_spread(&scan->trace, REACH_ALL);
    if (bytes_in_doubt(scan) >= WORTH_REREADING) {
        roots_reread_threads(scan);
        trace_spread(&scan->trace, REACH_ALL);
    }
}

/* The surer a root is, the earlier it comes. */
void claims_named(struct scan *scan, void *objects)
{
    struct trace *trace = &scan->trace;
    bool has_older = scan->request->has_older_blocks;

    if (objects) {
        scan->runtime.reader->claim(objects, trace);
        cycles_claim(trace, scan_verdict_label(scan, HOLDER_GARBAGE), true);
        claim_flagged(scan, NODE_SPARE,
                      graph_label(scan->graph, HOLDER_INTERPRETER, STYLE_MODULE, false));
        trace_handles(trace);
        trace_spread(trace, REACH_OWN_STARTS);
    }
    if (has_older && scan->has_run)
        doubt_age(scan);
    trace->skips_older = has_older;
    claim_static_and_threads(scan);
}

/* Blocks that were made meanwhile are no nodes, and would pass for anonymous memory. */
static void claim_anonymous_and_newer(struct scan *scan, uint32_t label)
{
    g_autoptr(GArray) newer =
        scan->has_run && heaps_any_walked(scan->heaps) && space_refresh(scan->space)
            ? blocks_list_newer(scan)
            : ARRAY_OF(struct range);
    uint32_t unsettled = scan_verdict_label(scan, HOLDER_UNSETTLED);

    roots_claim_anonymous(scan, label);
    trace_spread(&scan->trace, REACH_ALL);
    FOR_EACH (const struct range, block, newer)
        roots_claim_range(scan, *block, unsettled);
    detours_claim(scan, unsettled);
    trace_spread(&scan->trace, REACH_ALL);
}

static void claim_allocators_own(struct scan *scan)
{
    struct range block;
    uint32_t node =
        scan->native.own_block ? graph_find(scan->graph, scan->native.own_block, &block) : NO_NODE;

    if (node != NO_NODE && is_unclaimed(graph_node(scan->graph, node)))
        trace_root(&scan->trace, node,
                   graph_label(scan->graph, HOLDER_ALLOCATOR, STYLE_NATIVE_ROOT, false));
}

void claims_unnamed(struct scan *scan)
{
    struct trace *trace = &scan->trace;
    bool has_older = scan->request->has_older_blocks;
    uint32_t older = graph_label(scan->graph, HOLDER_OLDER, STYLE_NATIVE_ROOT, false);

    claim_allocators_own(scan);
    trace_spread(trace, REACH_ALL);
    if (claims_unclaimed_bytes(scan))
        claim_anonymous_and_newer(
            scan, has_older && (scan->unwalked_allocator || !heaps_any_walked(scan->heaps))
                      ? older
                      : graph_label(scan->graph, HOLDER_ANONYMOUS, STYLE_NATIVE_ROOT, false));
    if (scan_has_objects(scan))
        cycles_claim(trace, scan_verdict_label(scan, HOLDER_GARBAGE), false);
    trace_garbage_parts(trace);
}

void claims_rest(struct scan *scan, uint32_t label)
{
    /* Objects go first, so that their tables count for them. */
    claim_flagged(scan, NODE_OBJECT, label);
    trace_spread(&scan->trace, REACH_ALL);
    claim_flagged(scan, 0, label);
    if (scan->walk)
        typed_walk_name_rest(scan->walk);
}

void claims_name_holders(struct scan *scan)
{
    uint32_t unsettled = scan_verdict_label(scan, HOLDER_UNSETTLED);
    uint32_t anonymous = graph_label(scan->graph, HOLDER_ANONYMOUS, STYLE_NATIVE_ROOT, false);
    struct paths *paths = scan->trace.paths;

    FOR_EACH_BLOCK (block, scan->graph) {
        const struct node *node = graph_node(scan->graph, block.node);
        int64_t size = (int64_t)block.size;

        if (node->flags & NODE_FREE)
            continue;
        struct path *path = paths_get(paths, node->path);

        path->bytes += size;
        path->objects += node->flags & NODE_OBJECT && node->kind == path->kind;
        scan->live_bytes += size;
        scan->anonymous_bytes += path->root_label == anonymous ? size : 0;
        scan->leaked_bytes += path->root_label == scan->unreachable ? size : 0;
        scan->unsettled_bytes += path->root_label == unsettled ? size : 0;
    }
    scan->unsettled_bytes += scan->has_run ? scan->torn_bytes + scan->moved_bytes : 0;
    paths_name_holders(paths);
    if (scan_counters(scan) & HAS(RETAINED_BYTES))
        trace_sharing(&scan->trace, scan->space);
}
