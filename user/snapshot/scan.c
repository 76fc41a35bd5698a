#include "snapshot/scan.h"

#include <time.h>

#include "profile/hash.h"
#include "snapshot/blocks.h"
#include "snapshot/pointers.h"
#include "snapshot/python/heap.h"
#include "snapshot/roots.h"
#include "target/procfs.h"

#define HASHED_BYTES 256
#define PAUSE_US 20000 /* between two looks, so that short-lived blocks are gone */

/* A block that nothing was seen to point to. */
struct suspect {
    uint64_t start;
    guint hash;
};

static uint32_t verdict_label(struct scan *scan, const char *text)
{
    return graph_label(scan->graph, text, STYLE_VERDICT, false);
}

static int64_t cpu_time(pid_t pid)
{
    struct timespec time = {0};
    clockid_t clock;

    if (clock_getcpuclockid(pid, &clock) == 0)
        clock_gettime(clock, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void note_if_it_ran(struct scan *scan)
{
    const struct scan_request *request = scan->request;

    /* Its clock may lag by a tick while it runs. */
    scan->has_run |= !request->is_exiting && (cpu_time(request->pid) != request->cpu_time_before ||
                                              proc_any_thread_runs(request->pid));
}

/* ---- Tracing ---- */

static void claim_flagged(struct scan *scan, uint16_t flag, uint32_t label)
{
    FOR_EACH (const struct node, node, scan->graph->nodes)
        if ((node->flags & flag) == flag && is_unclaimed(node))
            trace_root(&scan->trace, INDEX_OF(node), label);
}

/* The surer a root is, the earlier it comes. */
static void claim_reachable(struct scan *scan, struct python_heap *python)
{
    struct trace *trace = &scan->trace;
    bool has_older = scan->request->has_older_blocks;
    uint32_t older = graph_label(scan->graph, HOLDER_OLDER, STYLE_NATIVE_ROOT, false);

    if (python) {
        python_claim(python);
        trace_cycles(trace, verdict_label(scan, HOLDER_GARBAGE), true);
        claim_flagged(scan, NODE_SPARE,
                      graph_label(scan->graph, HOLDER_INTERPRETER, STYLE_MODULE, false));
        trace_spread(trace, REACH_ALL);
    }
    trace->skips_older = has_older;
    roots_claim_static(scan);
    trace_spread(trace, REACH_ALL);
    roots_claim_threads(scan);
    trace_spread(trace, REACH_ALL);
    trace->skips_older = false;
    claim_flagged(scan, NODE_OLDER, older);
    trace_spread(trace, REACH_ALL);
    roots_claim_anonymous(
        scan, has_older && (scan->other_allocator || !scan->has_glibc_heap)
                  ? older
                  : graph_label(scan->graph, HOLDER_ANONYMOUS, STYLE_NATIVE_ROOT, false));
    trace_spread(trace, REACH_ALL);
    if (python)
        trace_cycles(trace, verdict_label(scan, HOLDER_GARBAGE), false);
    trace_spread(trace, REACH_ALL);
}

static GArray *list_suspects(struct scan *scan)
{
    GArray *suspects = ARRAY_OF(struct suspect);
    uint64_t words[HASHED_BYTES / 8];

    FOR_EACH (const struct series, series, scan->graph->series) {
        for (uint32_t i = 0; i < series->count; i++) {
            uint64_t start = block_in(series, i).start;
            size_t size = MIN(series->size & ~7ULL, sizeof(words));

            if (!is_unclaimed(graph_node(scan->graph, series->first + i)))
                continue;
            space_read(scan->space, start, words, size);
            g_array_append_vals(suspects, &(struct suspect){start, hash_words(words, size)}, 1);
        }
    }
    g_array_sort(suspects, compare_starts);
    return suspects;
}

/* A process that runs moves pointers past us. A lost block stays lost, and does not change. */
static void claim_unconfirmed(struct scan *scan, const GArray *earlier)
{
    g_autoptr(GArray) suspects = list_suspects(scan);
    uint32_t label = verdict_label(scan, HOLDER_UNSETTLED);
    struct range block;

    FOR_EACH (const struct suspect, suspect, suspects) {
        const struct suspect *same = last_starting_by(earlier, suspect->start);
        uint32_t node = graph_find(scan->graph, suspect->start, &block);

        if (node != NO_NODE &&
            (!same || same->start != suspect->start || same->hash != suspect->hash))
            trace_root(&scan->trace, node, label);
    }
    trace_spread(&scan->trace, REACH_ALL);
}

/* Objects go first, so that their tables count for them. */
static void claim_the_rest(struct scan *scan, uint32_t label)
{
    claim_flagged(scan, NODE_OBJECT, label);
    trace_spread(&scan->trace, REACH_ALL);
    claim_flagged(scan, 0, label);
}

static void name_holders(struct scan *scan)
{
    uint32_t unsettled = verdict_label(scan, HOLDER_UNSETTLED);
    struct paths *paths = scan->trace.paths;

    FOR_EACH (const struct series, series, scan->graph->series) {
        for (uint32_t i = 0; i < series->count; i++) {
            const struct node *node = graph_node(scan->graph, series->first + i);

            if (node->flags & NODE_FREE)
                continue;
            struct path *path = paths_get(paths, node->path);

            path->bytes += (int64_t)series->size;
            path->objects += node->flags & NODE_OBJECT && node->kind == path->kind;
            scan->unsettled_bytes += path->root_label == unsettled ? (int64_t)series->size : 0;
        }
    }
    scan->unsettled_bytes += scan->has_run ? scan->torn_bytes : 0;
    paths_name_holders(paths);
    if (scan_counters(scan) & HAS(RETAINED_BYTES))
        trace_sharing(&scan->trace);
}

/* ---- One look ---- */

static bool has_unclaimed(const struct scan *scan)
{
    FOR_EACH (const struct node, node, scan->graph->nodes)
        if (is_unclaimed(node))
            return true;
    return false;
}

static void find_holders(struct scan *scan, struct python_heap *python)
{
    pointers_link_blocks(scan);
    blocks_cover(scan);
    note_if_it_ran(scan);
    if (scan->has_run)
        space_refresh(scan->space);
    scan->threads = thread_list(scan->request->lister, scan->request->pid);
    claim_reachable(scan, python);
    note_if_it_ran(scan);
    if (scan->has_run && scan->has_glibc_heap && has_unclaimed(scan) &&
        space_refresh(scan->space)) {
        blocks_claim_from_newer(scan, verdict_label(scan, HOLDER_UNSETTLED));
        trace_spread(&scan->trace, REACH_ALL);
    }
}

static bool look(struct scan *scan, GError **error)
{
    const struct scan_request *request = scan->request;
    struct python_heap *python = python_find(scan);

    scan->other_allocator = files_other_allocator(scan->space, request->thread, scan->files);
    FOR_EACH (const struct loaded_file, file, scan->files)
        scan->has_swift |= g_str_has_prefix(file->name, "libswiftCore");
    blocks_list(scan);
    if (python)
        python_read_objects(python);
    if (request->finds_holders)
        find_holders(scan, python);
    else
        note_if_it_ran(scan);
    python_free(python);
    return space_is_current(scan->space) ||
           fail(error, "%s (%d) ended, or ran another program, while its memory was read",
                request->comm, request->pid);
}

static struct scan *scan_once(const struct scan_request *request, GError **error)
{
    struct space *space = space_open(request->thread, error);

    if (!space)
        return NULL;
    struct scan *scan = NEW(struct scan, request, space, files_list(space, request->thread),
                            .covered = ARRAY_OF(struct range), .graph = graph_new());

    scan->trace = trace_new(scan->graph);
    scan->unreachable = verdict_label(scan, HOLDER_UNREACHABLE);
    if (!look(scan, error))
        g_clear_pointer(&scan, scan_free);
    return scan;
}

void scan_prepare(struct scan_request *request)
{
    request->cpu_time_before = cpu_time(request->pid);
    if (request->finds_holders && !request->is_exiting)
        request->early_roots = roots_record(request);
}

void scan_request_release(struct scan_request *request)
{
    g_clear_pointer(&request->early_roots, g_array_unref);
}

struct scan *scan_process(const struct scan_request *request, GError **error)
{
    struct scan *scan = scan_once(request, error);

    if (scan && scan->has_run && request->finds_holders && has_unclaimed(scan)) {
        g_autoptr(GArray) suspects = list_suspects(scan);

        scan_free(scan);
        g_usleep(PAUSE_US);
        if ((scan = scan_once(request, error)))
            claim_unconfirmed(scan, suspects);
    }
    if (!scan)
        return NULL;
    FOR_EACH (const struct vma, mapping, space_mappings(scan->space))
        scan->swapped_bytes += mapping->is_shared ? 0 : mapping->swapped;

    bool is_partial = scan->swapped_bytes || space_is_exhausted(scan->space);
    /* What we could not read may hold them. */
    claim_the_rest(scan, request->finds_holders && !is_partial
                             ? scan->unreachable
                             : verdict_label(scan, HOLDER_UNKNOWN));
    name_holders(scan);
    return scan;
}

void scan_free(struct scan *scan)
{
    trace_release(&scan->trace);
    graph_free(scan->graph);
    g_array_unref(scan->files);
    g_array_unref(scan->covered);
    g_clear_pointer(&scan->threads, g_array_unref);
    g_clear_pointer(&scan->listed, g_array_unref);
    space_free(scan->space);
    g_free(scan);
}

unsigned scan_counters(const struct scan *scan)
{
    bool has_objects = scan->python_file && !scan->python_problem;
    bool knows_blocks =
        scan->listed || has_objects || (scan->has_glibc_heap && !scan->other_allocator);
    unsigned counters = HAS(LIVE) | HAS(LIVE_BYTES);

    if (!scan->request->finds_holders || !knows_blocks)
        return counters;
    /* Among native blocks, one stale pointer would make a whole structure look shared. */
    return counters | HAS(LEAKED) | HAS(LEAKED_BYTES) | (has_objects ? HAS(RETAINED_BYTES) : 0);
}

struct verdict scan_verdict(const struct scan *scan, uint32_t node)
{
    const struct node *found = node == NO_NODE ? NULL : graph_node(scan->graph, node);

    if (!found || found->flags & NODE_FREE)
        return (struct verdict){0};
    const struct path *path = paths_get(scan->trace.paths, found->path);

    return (struct verdict){path->holder, path->root_label == scan->unreachable,
                            !(found->flags & NODE_SHARED)};
}

void verdict_count(struct verdict verdict, int64_t blocks, int64_t bytes, struct counters *counters)
{
    counters->value[LIVE] += blocks;
    counters->value[LIVE_BYTES] += bytes;
    if (verdict.is_leaked && counters->measured & HAS(LEAKED)) {
        counters->value[LEAKED] += blocks;
        counters->value[LEAKED_BYTES] += bytes;
    }
    if (verdict.is_retained && counters->measured & HAS(RETAINED_BYTES))
        counters->value[RETAINED_BYTES] += bytes;
}
