#include "snapshot/snapshot.h"

#include "snapshot/areas.h"
#include "snapshot/block_list.h"
#include "snapshot/census.h"
#include "snapshot/gaps.h"
#include "snapshot/notable.h"
#include "snapshot/stripped.h"
#include "target/container.h"
#include "target/family.h"
#include "target/memory/forks.h"
#include "target/memory/headroom.h"
#include "target/memory/overlap.h"
#include "target/procfs.h"

#define LISTER_BYTES (12 << 20) /* the kernel's types, while the lister of threads is loaded */

struct snapshot {
    const struct snapshot_request *request;
    struct profile *profile;
    const struct snapshot_tools *tools;
    gint64 deadline;                   /* or 0 */
    GHashTable *done;                  /* PIDs */
    struct counted_pages *seen, *used; /* NULL for a single target */
    GHashTable *forkers;               /* the PIDs that targets were forked from */
    GHashTable *parents;               /* by PID, the block lists of those that are targets too */
};

static struct memory memory_of(const struct scan *scan, const struct page_sets *pages)
{
    struct memory memory = {.is_known = true,
                            .counts_pages_once = true,
                            .copied = overlap_of(pages->copied, (struct range){0, UINT64_MAX}),
                            .unsettled = scan->unsettled_bytes};
    struct resident resident = {0};

    proc_resident(scan->request->thread, &resident);
    areas_measure(scan, pages, &memory);
    for (enum area area = 0; area < AREA_COUNT; area++)
        memory.rss_end += memory.areas[area];
    memory.rss_start = memory.rss_end;
    memory.rss_peak = MAX(resident.peak, memory.rss_end);
    memory.anon_start = memory.anon_end = resident.anonymous;
    return memory;
}

/* Which earlier target had the pages as free is not kept; most often it is the first, a parent. */
static void take_from_free(struct profile *profile, int64_t bytes)
{
    FOR_EACH_POINTER (struct profile_process, process, profile->data.processes) {
        int64_t part = MIN(bytes, process->memory.counted[AREA_MALLOC_FREE]);

        process->memory.counted[AREA_MALLOC_FREE] -= part;
        bytes -= part;
    }
}

static void add_scan(const struct snapshot *snapshot, const struct scan *scan,
                     const struct page_sets *pages, pid_t parent, const char *cgroup)
{
    struct profile *profile = snapshot->profile;
    g_autofree char *container = container_name(cgroup), *pod = pod_uid(cgroup);

    take_from_free(profile, pages->taken_over);

    struct profile_process *process =
        profile_add_process(profile, scan->request->pid, profile->data.processes->len + 1);

    process->comm = scan->request->comm;
    process->container = profile_string(profile, container);
    process->pod_uid = profile_string(profile, pod);
    process->heap = scan->collected;
    process->traits = scan_traits(scan);
    process->memory = memory_of(scan, pages);
    census_take(scan, pages, g_hash_table_lookup(snapshot->parents, GINT_TO_POINTER(parent)),
                profile, process);
    stripped_files_record(scan, profile, process);
    gaps_report(scan, &profile->quality);
    notable_report(scan, process, &profile->quality);
    if (snapshot->request->inspect)
        snapshot->request->inspect(snapshot->request->data, scan, profile, process);
}

static struct page_sets pages_of(const struct snapshot *snapshot, const struct scan *scan,
                                 pid_t parent)
{
    g_autoptr(GArray) unused = snapshot->seen ? areas_unused_pages(scan) : NULL;
    struct page_sharing sharing = {snapshot->seen, snapshot->used, unused, parent, 0};

    FOR_EACH_POINTER (const struct profile_process, process, snapshot->profile->data.processes)
        if (parent &&
            (process->pid == parent || (!sharing.relative && forked_from(process->pid) == parent)))
            sharing.relative = process->pid;
    return page_sets_read(scan->space, sharing);
}

static bool add_with_pages(const struct snapshot *snapshot, const struct scan *scan, GError **error)
{
    const struct scan_request *request = scan->request;
    g_autofree char *cgroup = proc_cgroups(request->pid);
    pid_t parent = forked_from(request->pid);
    struct page_sets pages = pages_of(snapshot, scan, parent);
    bool has_forked = g_hash_table_contains(snapshot->forkers, GINT_TO_POINTER(request->pid));
    int64_t list_bytes = has_forked ? LIST_BYTES_PER_BLOCK * (int64_t)scan->graph->nodes->len : 0;
    bool is_whole =
        space_has_room(scan->space, list_bytes, error) &&
        (space_is_current(scan->space) ||
         fail(error, "%s (%d) ended, or ran another program, while its pages were counted",
              request->comm, request->pid));

    if (is_whole && has_forked)
        g_hash_table_insert(snapshot->parents, GINT_TO_POINTER(request->pid),
                            block_list_of(scan->graph));
    if (is_whole)
        add_scan(snapshot, scan, &pages, parent, cgroup ? cgroup : "");
    page_sets_release(&pages);
    return is_whole;
}

static bool add_process(const struct snapshot *snapshot, pid_t pid, GError **error)
{
    g_autofree char *comm = proc_comm(pid);
    pid_t thread = proc_live_thread(pid, 0);
    struct scan_request request = {.pid = pid,
                                   .thread = thread ? thread : pid,
                                   .comm = profile_string(snapshot->profile, comm ? comm : "?"),
                                   .lister = snapshot->tools->lister,
                                   .is_rough = snapshot->request->is_rough,
                                   .trifle_bytes = snapshot->request->trifle_bytes,
                                   .deadline = snapshot->deadline,
                                   .known = snapshot->tools->known};

    scan_prepare(&request);

    struct scan *scan = scan_with_downloads(&request, &snapshot->profile->quality, error);
    bool is_added = scan && add_with_pages(snapshot, scan, error);

    g_clear_pointer(&scan, scan_free);
    scan_request_release(&request);
    return is_added;
}

/* Only a lack of room fails the whole snapshot. */
static bool add_descendant(const struct snapshot *snapshot, pid_t pid, GError **error)
{
    g_autoptr(GError) cause = NULL;

    if (add_process(snapshot, pid, &cause))
        return true;
    if (cause->domain == HEADROOM_ERROR)
        return fail(error, "%s", cause->message);
    if (proc_live_thread(pid, 0))
        diagnose(&snapshot->profile->quality, DIAG_NOT_SCANNED, pid, "%s", cause->message);
    return true;
}

static bool add_descendants(const struct snapshot *snapshot, pid_t parent, GError **error)
{
    g_autoptr(GArray) descendants = proc_descendants(parent);
    g_autoptr(GArray) left_out = ARRAY_OF(pid_t);
    g_autofree char *how = g_strdup_printf("that %d started will be left out", parent);

    FOR_EACH (const pid_t, child, descendants) {
        if (is_our_ancestor(*child) || !g_hash_table_add(snapshot->done, GINT_TO_POINTER(*child)))
            continue;
        if (!snapshot->request->children)
            g_array_append_val(left_out, *child);
        else if (!add_descendant(snapshot, *child, error))
            return false;
    }
    report_left_out(&snapshot->profile->quality, parent, left_out, how);
    return true;
}

static bool add_targets(const struct snapshot *snapshot, GError **error)
{
    FOR_EACH (const pid_t, pid, snapshot->request->pids)
        if (g_hash_table_add(snapshot->done, GINT_TO_POINTER(*pid)) &&
            !add_process(snapshot, *pid, error))
            return false;
    FOR_EACH (const pid_t, pid, snapshot->request->pids)
        if (!add_descendants(snapshot, *pid, error))
            return false;
    return true;
}

/* A scan's own first check comes too late for what we load ahead of it. */
static bool has_room_to_begin(const GArray *pids, GError **error)
{
    FOR_EACH (const pid_t, pid, pids)
        if (!headroom_check_for(*pid, LISTER_BYTES, error))
            return false;
    return true;
}

static GHashTable *list_forkers(const struct snapshot_request *request)
{
    GHashTable *forkers = g_hash_table_new(NULL, NULL);

    FOR_EACH (const pid_t, pid, request->pids) {
        g_autoptr(GArray) family = request->children ? proc_descendants(*pid) : ARRAY_OF(pid_t);

        g_array_append_val(family, *pid);
        FOR_EACH (const pid_t, member, family)
            g_hash_table_add(forkers, GINT_TO_POINTER(forked_from(*member)));
    }
    return forkers;
}

void snapshot_tools_release(struct snapshot_tools *tools)
{
    g_clear_pointer(&tools->known, known_files_unref);
    g_clear_pointer(&tools->lister, thread_lister_free);
}

struct profile *snapshot_take(const struct snapshot_request *request, GError **error)
{
    if (!check_pids(request->pids, error) || !has_room_to_begin(request->pids, error))
        return NULL;
    gint64 start = g_get_monotonic_time();
    g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) forkers = list_forkers(request);
    g_autoptr(GHashTable) parents =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_byte_array_unref);
    struct profile *profile = profile_new();
    struct snapshot_tools own = {0}, *tools = request->tools ? request->tools : &own;
    struct snapshot snapshot = {
        request, profile, tools, request->patience_us ? start + request->patience_us : 0,
        done,    NULL,    NULL,  forkers,
        parents};

    if (!tools->known)
        *tools = (struct snapshot_tools){thread_lister_new(), known_files_ref(NULL)};
    if (request->children || request->pids->len > 1) {
        snapshot.seen = counted_pages_new();
        snapshot.used = counted_pages_new();
    }
    profile->run.is_snapshot = profile->run.has_sizes = true;

    bool is_whole = add_targets(&snapshot, error);

    g_clear_pointer(&snapshot.seen, counted_pages_free);
    g_clear_pointer(&snapshot.used, counted_pages_free);
    snapshot_tools_release(&own);
    profile->run.duration_ns = 1000 * (g_get_monotonic_time() - start);
    if (!is_whole)
        g_clear_pointer(&profile, profile_free);
    return profile;
}
