#include "snapshot/snapshot.h"

#include "profile/group.h"
#include "profile/hash.h"
#include "snapshot/gaps.h"
#include "snapshot/notable.h"
#include "target/container.h"
#include "target/family.h"
#include "target/procfs.h"

#define RECENT_SAMPLES 256

/* It has no padding, so that it compares as bytes. */
struct sample_key {
    uint32_t path;
    uint16_t kind;
    uint8_t size_class;
    uint8_t is_table;
};

struct census {
    const struct scan *scan;
    struct profile *profile;
    struct profile_process *process;
    GHashTable *stacks;  /* by path */
    GHashTable *samples; /* by struct sample_key, as a word */
    struct {
        uint64_t key;
        struct sample *sample;
    } recent[RECENT_SAMPLES];
};

static struct stack *stack_of(struct census *census, uint32_t path)
{
    const struct graph *graph = census->scan->graph;
    struct stack *stack = g_hash_table_lookup(census->stacks, GUINT_TO_POINTER(path));

    if (stack)
        return stack;
    g_autoptr(GPtrArray) frames = g_ptr_array_new();

    for (uint32_t at = path; at; at = paths_get(census->scan->trace.paths, at)->parent) {
        const struct path *step = paths_get(census->scan->trace.paths, at);
        const char *name = graph_label_at(graph, step->label)->text;

        name = name ? name + (*name == ' ') : graph_kind_at(graph, step->kind)->name;
        if (name && *name)
            g_ptr_array_add(frames, (void *)profile_placeholder(census->profile, name));
    }
    stack = profile_stack(census->profile, frames, false);
    g_hash_table_insert(census->stacks, GUINT_TO_POINTER(path), stack);
    return stack;
}

static struct sample *sample_for(struct census *census, struct sample_key key)
{
    struct profile *profile = census->profile;
    uint64_t word;

    memcpy(&word, &key, sizeof(word));

    typeof(census->recent[0]) *recent = &census->recent[hash_words(&word, 8) % RECENT_SAMPLES];

    if (recent->key == word)
        return recent->sample;
    struct sample *sample = g_hash_table_lookup(census->samples, GSIZE_TO_POINTER(word));

    if (!sample) {
        sample = profile_add_sample_at(profile, census->process, stack_of(census, key.path));
        sample->type = profile_string(
            profile,
            key.is_table ? TABLE_TYPE : graph_kind_at(census->scan->graph, key.kind)->name);
        sample->holder =
            profile_string(profile, paths_get(census->scan->trace.paths, key.path)->holder);
        sample->size = 1ULL << key.size_class;
        sample->counters.measured = scan_counters(census->scan);
        g_hash_table_insert(census->samples, GSIZE_TO_POINTER(word), sample);
    }
    recent->key = word;
    return recent->sample = sample;
}

static guint hash_pointer(const void *word)
{
    return hash_words(&word, sizeof(word));
}

/* An object's table adds its bytes to the object's type, but is no second object of that type. */
static void add_block(struct census *census, uint32_t index, int64_t size)
{
    const struct node *node = graph_node(census->scan->graph, index);
    struct verdict verdict = scan_verdict(census->scan, index);

    if (!verdict.holder)
        return;
    struct sample_key key = {paths_get(census->scan->trace.paths, node->path)->shown, node->kind,
                             size > 1 ? MIN(g_bit_storage(size - 1), 62) : 0, false};
    bool is_part = node->flags & NODE_PART;

    verdict_count(verdict, !is_part, size, &sample_for(census, key)->counters);
    if (is_part)
        verdict_count(
            verdict, 1, 0,
            &sample_for(census, (struct sample_key){key.path, 0, key.size_class, true})->counters);
}

static void add_blocks(const struct scan *scan, struct profile *profile,
                       struct profile_process *process)
{
    g_autoptr(GHashTable) stacks = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) samples = g_hash_table_new(hash_pointer, NULL);
    struct census census = {scan, profile, process, stacks, samples, {{0}}};

    FOR_EACH_BLOCK (block, scan->graph)
        add_block(&census, block.node, (int64_t)block.size);
}

static struct memory memory_of(const struct scan *scan)
{
    struct memory memory = {.is_known = true, .unsettled = scan->unsettled_bytes};
    struct resident resident = {0};

    proc_resident(scan->request->thread, &resident);
    for (enum area area = 0; area < AREA_COUNT; area++)
        memory.rss_end += memory.areas[area] = scan->areas[area];
    memory.rss_start = memory.rss_end;
    memory.rss_peak = MAX(resident.peak, memory.rss_end);
    memory.anon_start = memory.anon_end = resident.anonymous;
    return memory;
}

static bool add_process(struct profile *profile, struct scan_request request, GError **error)
{
    g_autofree char *comm = proc_comm(request.pid);
    g_autofree char *cgroup = proc_cgroups(request.pid);
    g_autofree char *container = container_name(cgroup ? cgroup : "");
    g_autofree char *pod = cgroup ? pod_uid(cgroup) : NULL;

    request.comm = profile_string(profile, comm ? comm : "?");
    request.thread = proc_live_thread(request.pid, 0);
    request.thread = request.thread ? request.thread : request.pid;
    scan_prepare(&request);

    struct scan *scan = scan_process(&request, error);

    if (scan) {
        struct profile_process *process =
            profile_add_process(profile, request.pid, profile->data.processes->len + 1);

        process->comm = request.comm;
        process->container = profile_string(profile, container);
        process->pod_uid = profile_string(profile, pod);
        process->heap = scan->collected;
        process->traits = scan_traits(scan);
        process->memory = memory_of(scan);
        profile->data.measured |= scan_counters(scan);
        add_blocks(scan, profile, process);
        gaps_report(scan, &profile->quality);
        notable_report(scan, process, &profile->quality);
        scan_free(scan);
    }
    scan_request_release(&request);
    return scan != NULL;
}

static void add_descendants(struct profile *profile, const struct snapshot_request *request,
                            struct scan_request each, GHashTable *done)
{
    pid_t parent = each.pid;
    g_autoptr(GArray) descendants = proc_descendants(parent);
    g_autoptr(GArray) left_out = ARRAY_OF(pid_t);
    g_autofree char *how = g_strdup_printf("that %d started will be left out", parent);

    FOR_EACH (const pid_t, child, descendants) {
        g_autoptr(GError) error = NULL;

        each.pid = *child;
        if (is_our_ancestor(*child) || !g_hash_table_add(done, GINT_TO_POINTER(*child)))
            continue;
        if (!request->children)
            g_array_append_val(left_out, *child);
        else if (!add_process(profile, each, &error) && proc_live_thread(*child, 0))
            diagnose(&profile->quality, DIAG_NOT_SCANNED, *child, "%s", error->message);
    }
    report_left_out(&profile->quality, parent, left_out, how);
}

struct profile *snapshot_take(const struct snapshot_request *request, GError **error)
{
    if (!check_pids(request->pids, error))
        return NULL;
    gint64 start = g_get_monotonic_time();
    g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);
    struct thread_lister *lister = thread_lister_new();
    struct scan_request each = {.lister = lister};
    struct profile *profile = profile_new();
    bool is_whole = true;

    profile->run.is_snapshot = profile->run.has_sizes = true;
    FOR_EACH (const pid_t, pid, request->pids) {
        each.pid = *pid;
        if (is_whole && g_hash_table_add(done, GINT_TO_POINTER(*pid)))
            is_whole = add_process(profile, each, error);
    }
    FOR_EACH (const pid_t, pid, request->pids) {
        each.pid = *pid;
        if (is_whole)
            add_descendants(profile, request, each, done);
    }
    thread_lister_free(lister);
    profile->run.duration_ns = 1000 * (g_get_monotonic_time() - start);
    if (!is_whole)
        g_clear_pointer(&profile, profile_free);
    return profile;
}
