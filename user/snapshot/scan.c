#include "snapshot/scan.h"

#include "binary/elf/runtimes.h"
#include "snapshot/arrow.h"
#include "snapshot/blocks.h"
#include "snapshot/claims.h"
#include "snapshot/detours.h"
#include "snapshot/early_roots.h"
#include "snapshot/pointers.h"
#include "snapshot/stacks.h"
#include "snapshot/suspects.h"
#include "snapshot/types/walk.h"
#include "snapshot/vector_ends.h"
#include "target/procfs.h"

#define PAUSE_US 20000 /* between two looks, so that short-lived blocks are gone */
#define LEAST_OWN_BYTES (4 << 20)
#define TRACE_BYTES_PER_NODE 5 /* that we take while we read nothing */
#define MAX_LOOKS 16
#define LOOKS_FOR_WHOLE_HEAP 5
#define MAX_LOOKING_US (20 * G_USEC_PER_SEC)

static void note_if_it_ran(struct scan *scan)
{
    const struct scan_request *request = scan->request;

    /* A process's clock may lag by a tick while it runs. */
    scan->has_run |= !request->is_held && (proc_cpu_ns(request->pid) != request->cpu_time_before ||
                                           proc_any_thread_runs(request->pid));
}

static void list_threads(struct scan *scan)
{
    const struct scan_request *request = scan->request;

    g_clear_pointer(&scan->threads, g_array_unref);
    g_clear_pointer(&scan->stacks, g_array_unref);
    scan->threads = thread_list(request->lister, request->pid);
    scan->stacks = stacks_list(scan->space, scan->files, scan->threads);
}

static void catch_up(struct scan *scan)
{
    note_if_it_ran(scan);
    if (scan->has_run)
        space_refresh(scan->space);
    if (scan->has_run || !scan->threads)
        list_threads(scan);
}

static void read_objects(struct scan *scan, void *objects)
{
    scan->runtime.reader->read_objects(objects);
    scan->torn_bytes += scan->runtime.torn_bytes;
    if (!scan->unwalked_allocator)
        scan->unwalked_allocator = scan->runtime.unwalked_allocator;
}

static bool has_room_to_trace(const struct scan *scan, GError **error)
{
    return space_has_room(scan->space, TRACE_BYTES_PER_NODE * (int64_t)scan->graph->nodes->len,
                          error);
}

static void claim(struct scan *scan, void *objects)
{
    blocks_cover(scan);
    catch_up(scan);
    claims_named(scan, objects);
    note_if_it_ran(scan);
    claims_unnamed(scan);
    vector_ends_claim(scan);
    note_if_it_ran(scan);
}

static bool look(struct scan *scan, GError **error)
{
    const struct scan_request *request = scan->request;
    void *objects = object_reader_open(&scan->runtime);

    FOR_EACH (const struct loaded_file, file, scan->files)
        scan->has_swift |= g_str_has_prefix(file->name, "libswiftCore");
    catch_up(scan);
    blocks_list(scan, objects);
    if (objects && has_room_to_trace(scan, NULL))
        read_objects(scan, objects);
    note_if_it_ran(scan);
    if (has_room_to_trace(scan, NULL))
        pointers_link_blocks(scan);
    if (!scan->listed)
        arrow_shorten_buffers(scan);
    if (has_room_to_trace(scan, NULL))
        claim(scan, objects);
    if (objects)
        scan->runtime.reader->close(objects);
    if (!space_has_room(scan->space, 0, error))
        return false;
    return space_is_current(scan->space) ||
           fail(error, "%s (%d) ended, or ran another program, while its memory was read",
                request->comm, request->pid);
}

static struct scan *scan_once(const struct scan_request *request, GError **error)
{
    struct space *space = space_open(request->thread, error);

    if (!space || !space_has_room(space, LEAST_OWN_BYTES, error)) {
        space_free(space);
        return NULL;
    }
    struct scan *scan =
        NEW(struct scan, request, space, files_list(space), .covered = ARRAY_OF(struct range),
            .collected_ranges = ARRAY_OF(struct range), .detours = ARRAY_OF(struct detour),
            .graph = graph_new());

    files_share_binaries(scan->files, request->known->binaries);
    scan->rtti = rtti_new(space, scan->files, scan->graph);
    scan->trace = trace_new(scan->graph);
    scan->runtime = (struct runtime_heap){space, scan->files, scan->graph, .covered = scan->covered,
                                          .waits = ARRAY_OF(struct task_wait)};
    if (request->early_roots)
        scan->early_roots = g_array_ref(request->early_roots);
    else if (!request->list_blocks)
        scan->early_roots = early_roots_record(request);
    scan->unreachable = scan_verdict_label(scan, HOLDER_UNREACHABLE);
    if (!look(scan, error))
        g_clear_pointer(&scan, scan_free);
    return scan;
}

void scan_prepare(struct scan_request *request)
{
    request->known = known_files_ref(request->known);
    request->cpu_time_before = proc_cpu_ns(request->pid);
    if (request->list_blocks && !request->is_held)
        request->early_roots = early_roots_record(request);
}

void scan_request_release(struct scan_request *request)
{
    g_clear_pointer(&request->early_roots, g_array_unref);
    g_clear_pointer(&request->known, known_files_unref);
}

/* Takes over `scan`, and returns the last. */
static struct scan *look_until_sure(struct scan *scan, GError **error)
{
    const struct scan_request *request = scan->request;
    gint64 deadline =
        request->deadline ? request->deadline : g_get_monotonic_time() + MAX_LOOKING_US;
    struct suspects suspects = {0};

    for (int looks = 1; (suspects_update(&suspects, scan) ||
                         (scan->torn_bytes + scan->moved_bytes > USUAL_TORN_BYTES &&
                          looks < LOOKS_FOR_WHOLE_HEAP)) &&
                        looks < MAX_LOOKS && (looks == 1 || g_get_monotonic_time() < deadline);
         looks++) {
        scan_free(scan);
        g_usleep(PAUSE_US);
        if (!(scan = scan_once(request, error))) {
            g_array_unref(suspects.all);
            return NULL;
        }
    }
    suspects_finish(&suspects, scan);
    return scan;
}

static bool is_good_enough(const struct scan *scan)
{
    return scan->request->is_rough &&
           claims_unclaimed_bytes(scan) + scan->torn_bytes + scan->moved_bytes < USUAL_TORN_BYTES;
}

struct scan *scan_process(const struct scan_request *request, GError **error)
{
    struct scan *scan = scan_once(request, error);

    if (scan && scan->has_run && !is_good_enough(scan))
        scan = look_until_sure(scan, error);
    if (!scan)
        return NULL;
    FOR_EACH (const struct vma, mapping, space_mappings(scan->space))
        scan->swapped_bytes += mapping->is_shared ? 0 : mapping->swapped;

    bool is_partial = scan->swapped_bytes || space_is_exhausted(scan->space) ||
                      scan->graph->is_full || (scan->torn_bytes && !scan_may_be_mid_change(scan));

    /* What we could not read may hold them. */
    claims_rest(scan, is_partial ? scan_verdict_label(scan, HOLDER_UNKNOWN) : scan->unreachable);
    claims_name_holders(scan);
    return scan;
}

void scan_free(struct scan *scan)
{
    g_clear_pointer(&scan->walk, typed_walk_free);
    g_free(scan->vector_blocks);
    rtti_free(scan->rtti);
    trace_release(&scan->trace);
    graph_free(scan->graph);
    heaps_free(scan->heaps);
    g_array_unref(scan->files);
    g_array_unref(scan->covered);
    g_array_unref(scan->collected_ranges);
    g_array_unref(scan->detours);
    g_array_unref(scan->runtime.waits);
    g_array_unref(scan->runtime_ranges);
    g_array_unref(scan->heap_ranges);
    g_clear_pointer(&scan->threads, g_array_unref);
    g_clear_pointer(&scan->stacks, g_array_unref);
    g_clear_pointer(&scan->early_roots, g_array_unref);
    g_clear_pointer(&scan->listed, g_array_unref);
    space_free(scan->space);
    g_free(scan);
}

unsigned scan_traits(const struct scan *scan)
{
    unsigned traits = (scan->runtime.reader ? scan->runtime.reader->trait : 0) |
                      (scan->unwalked_allocator ? TRAIT_OTHER_MALLOC : 0);

    FOR_EACH (struct loaded_file, file, scan->files)
        if ((file->is_program || file->is_libc) && file_binary(scan->space, file))
            traits |= binary_traits(file->binary) | allocator_traits(file->binary);
    return traits;
}

unsigned scan_counters(const struct scan *scan)
{
    bool has_objects = scan_has_objects(scan);
    bool knows_blocks =
        scan->listed || has_objects || (heaps_any_walked(scan->heaps) && !scan->unwalked_allocator);
    unsigned counters = HAS(LIVE) | HAS(LIVE_BYTES);

    if (!knows_blocks)
        return counters;
    return counters | HAS(LEAKED) | HAS(LEAKED_BYTES) | HAS(RETAINED_BYTES);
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
