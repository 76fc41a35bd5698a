#include "collect/holders.h"

#include "profile/holdings.h"
#include "snapshot/gaps.h"
#include "target/procfs.h"

#define STOPPING_US (2L * G_USEC_PER_SEC) /* for the threads that an exit has killed */

struct live_block {
    struct range range;
    uint64_t row;
    int64_t count, bytes; /* that it stands for */
};

struct job {
    const struct parts *parts;
    struct image *image;
    struct scan_request request;
    GArray *blocks;       /* while they are listed */
    const GArray *judged; /* to leave out; may be NULL */
};

/* A process goes on after its runtime's shutdown, for which it was scanned. */
struct survivor {
    GArray *judged; /* struct live_block, by address: those that were live then */
    guint shutdowns;
};

struct holders {
    const struct parts *parts;
    const struct samples *samples;
    struct thread_lister *lister;
    GHashTable *jobs, *survivors; /* by image id */
};

static void job_free(void *job)
{
    scan_request_release(&((struct job *)job)->request);
    g_free(job);
}

static void survivor_free(void *survivor)
{
    g_array_unref(((struct survivor *)survivor)->judged);
    g_free(survivor);
}

static struct survivor *survivor_of(const struct holders *holders, const struct image *image)
{
    return g_hash_table_lookup(holders->survivors, GUINT_TO_POINTER(image->id));
}

struct holders *holders_new(const struct parts *parts, const struct samples *samples)
{
    if (!parts->request->finds_holders)
        return NULL;
    return NEW(struct holders, parts, samples, thread_lister_new(),
               g_hash_table_new_full(NULL, NULL, NULL, job_free),
               g_hash_table_new_full(NULL, NULL, NULL, survivor_free));
}

void holders_free(struct holders *holders)
{
    if (!holders)
        return;
    thread_lister_free(holders->lister);
    g_hash_table_unref(holders->jobs);
    g_hash_table_unref(holders->survivors);
    g_free(holders);
}

static void note_block(void *data, const void *raw_key, const void *value)
{
    struct job *job = data;
    const struct block_key *key = raw_key;
    const struct block *block = value;
    /* The sampler has the size of a pick there. */
    uint64_t size = job->parts->request->sample_bytes ? block->owner : block->size;
    struct live_block live = {{key->address, key->address + size}, block->row, 1, block->size};

    if (key->image == job->image->id)
        g_array_append_val(job->blocks, live);
}

/* A pick has two entries, as bpf/sampler/sampler.bpf.c says. */
static void join_picks(GArray *blocks)
{
    struct live_block *all = (struct live_block *)blocks->data;
    guint kept = 0;

    g_array_sort(blocks, compare_starts);
    for (guint i = 0; i + 1 < blocks->len; i++) {
        const struct live_block *second = &all[i + 1];

        if (all[i].range.start % 2 || second->range.start != all[i].range.start + 1)
            continue;
        all[i].range.end += (second->range.end - second->range.start) << 16;
        all[i].count = second->bytes;
        all[kept++] = all[i];
    }
    g_array_set_size(blocks, kept);
}

/* The runtime's frees were not counted, so many of the judged are gone and would look lost. */
static void drop_judged(GArray *blocks, const GArray *judged)
{
    guint kept = 0;

    FOR_EACH (const struct live_block, block, blocks) {
        const struct live_block *old = last_starting_by(judged, block->range.start);

        if (!old || old->range.start != block->range.start || old->row != block->row)
            g_array_index(blocks, struct live_block, kept++) = *block;
    }
    g_array_set_size(blocks, kept);
}

static GArray *list_blocks(void *data)
{
    struct job *job = data;

    job->blocks = ARRAY_OF(struct live_block);
    ledger_read_blocks(job->parts->ledger, note_block, job);
    if (job->parts->request->sample_bytes)
        join_picks(job->blocks);
    if (job->judged)
        drop_judged(job->blocks, job->judged);
    return g_steal_pointer(&job->blocks);
}

static uint64_t origin_at(void *data, uint64_t address)
{
    const struct job *job = data;

    return ledger_block_row(job->parts->ledger,
                            &(struct block_key){address, job->image->id, job->image->pid});
}

static struct job *job_new(const struct holders *holders, struct image *image, bool is_held)
{
    const struct request *request = holders->parts->request;
    const struct survivor *survivor = survivor_of(holders, image);
    struct job *job = NEW(struct job, .parts = holders->parts, .image = image,
                          .judged = survivor ? survivor->judged : NULL);
    pid_t thread = is_held ? image->thread : proc_live_thread(image->pid, 0);

    job->request = (struct scan_request){.pid = image->pid,
                                         .thread = thread ? thread : image->thread,
                                         .comm = image->comm,
                                         .lister = holders->lister,
                                         .is_held = is_held,
                                         .list_blocks = list_blocks,
                                         .origin_at = origin_at,
                                         .data = job,
                                         .has_older_blocks =
                                             !request->sample_bytes &&
                                             (image->start != START_EXEC || !request->command)};
    scan_prepare(&job->request);
    return job;
}

static void total_holdings(struct profile *profile, const struct image *image, unsigned measured)
{
    FOR_EACH_POINTER (struct sample, sample, profile->data.samples)
        if (sample->process == image->record && sample->counters.measured & HAS(LIVE))
            sample_total_holdings(sample, measured);
}

static void add_holdings(const struct holders *holders, struct job *job, struct scan *scan)
{
    struct profile *profile = holders->parts->profile;
    g_autoptr(GHashTable) names = g_hash_table_new(NULL, NULL);
    /* Again, if some may have been freed meanwhile: those only look lost. */
    g_autoptr(GArray) blocks = scan->has_run ? list_blocks(job) : g_array_ref(scan->listed);
    struct range found;

    FOR_EACH (const struct live_block, block, blocks) {
        struct sample *sample = samples_find(holders->samples, block->row);
        uint32_t node = graph_find(scan->graph, block->range.start, &found);
        struct verdict verdict = scan_verdict(scan, node);
        struct holding holding = {g_hash_table_lookup(names, verdict.holder),
                                  {.measured = scan_counters(scan)}};

        if (!sample || !verdict.holder || graph_node(scan->graph, node)->flags & NODE_SPARE)
            continue;
        if (!holding.holder)
            g_hash_table_insert(names, (char *)verdict.holder,
                                (char *)(holding.holder = profile_string(profile, verdict.holder)));
        verdict_count(verdict, block->count, block->bytes, &holding.counters);
        sample_add_holding(sample, &holding);
    }
    total_holdings(profile, job->image, scan_counters(scan));
}

static void run_job(const struct holders *holders, struct job *job)
{
    const struct parts *parts = holders->parts;
    struct image *image = job->image;
    g_autoptr(GArray) later = job->judged ? list_blocks(job) : NULL;
    g_autoptr(GError) error = NULL;

    if (later && !later->len) {
        total_holdings(parts->profile, image, HAS(LEAKED) | HAS(LEAKED_BYTES));
        image->record->is_scanned = true;
        return;
    }
    show_progress(parts->request, "scanning the memory of", image->comm);

    struct scan *scan = scan_process(&job->request, &error);

    show_progress(parts->request, NULL, NULL);
    image->record->is_scanned = true;
    if (!scan) {
        diagnose(&parts->profile->quality, DIAG_NOT_SCANNED, image->pid,
                 "holders and leaks are missing: %s", error->message);
        return;
    }
    add_holdings(holders, job, scan);
    gaps_report(scan, &parts->profile->quality);
    image->record->memory.unsettled += scan->unsettled_bytes;
    scan_free(scan);
}

/* If a runtime shut down unscanned, its blocks cannot be told from leaks. */
static bool can_scan(const struct holders *holders, const struct image *image, guint shutdowns)
{
    const struct survivor *survivor = survivor_of(holders, image);

    return !image->record->is_scanned && (survivor ? survivor->shutdowns : 0) == shutdowns;
}

static void scan_held(const struct holders *holders, struct image *image)
{
    struct job *job = job_new(holders, image, true);

    if (image->record->samples)
        run_job(holders, job);
    job_free(job);
}

bool holders_await_shutdown(const struct holders *holders, const struct image *image)
{
    return holders && image->shutdowns && can_scan(holders, image, image->shutdowns - 1);
}

void holders_scan_shutdown(struct holders *holders, struct image *image)
{
    struct job all = {.parts = holders->parts, .image = image};

    scan_held(holders, image);
    image->record->is_scanned = false;

    GArray *judged = list_blocks(&all);

    g_array_sort(judged, compare_starts);
    g_hash_table_insert(holders->survivors, GUINT_TO_POINTER(image->id),
                        NEW(struct survivor, judged, image->shutdowns));
}

void holders_scan_ending(struct holders *holders, struct image *image)
{
    gint64 deadline = g_get_monotonic_time() + STOPPING_US;

    if (!can_scan(holders, image, image->shutdowns))
        return;
    while (image->record->samples && proc_any_thread_runs(image->pid) &&
           g_get_monotonic_time() < deadline)
        g_usleep(200);
    scan_held(holders, image);
}

static bool needs_scan(const struct holders *holders, const struct image *image)
{
    return image->state == IMAGE_RUNNING && !image->is_ignored &&
           can_scan(holders, image, image->shutdowns);
}

void holders_prepare(struct holders *holders)
{
    if (!holders)
        return;
    const struct parts *parts = holders->parts;
    g_autoptr(GPtrArray) images = processes_list(parts->processes);

    FOR_EACH_POINTER (struct image, image, images)
        if (needs_scan(holders, image) && (image->record->samples || !parts->request->all))
            g_hash_table_insert(holders->jobs, GUINT_TO_POINTER(image->id),
                                job_new(holders, image, false));
    kernel_set_forgetting(parts->kernel, true);
}

static bool has_live_blocks(const struct profile *profile, const struct profile_process *process)
{
    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples)
        if (sample->process == process && sample->counters.value[LIVE] > 0)
            return true;
    return false;
}

/* What a program held when it ran another is gone, and no leak. */
static void report_if_unscanned(struct profile *profile, const struct profile_process *process)
{
    int named = quality_count(&profile->quality, DIAG_NOT_SCANNED);

    if (process->is_scanned || process->was_replaced || !process->samples ||
        named > NAMED_PROCESSES || !has_live_blocks(profile, process))
        return;
    if (named == NAMED_PROCESSES)
        diagnose(&profile->quality, DIAG_NOT_SCANNED, 0, "more processes were not scanned");
    else
        diagnose(&profile->quality, DIAG_NOT_SCANNED, process->pid,
                 "%s (%d) ended before its memory could be scanned, so holders and leaks are "
                 "missing there; stop profiling while it runs, or start it with -- COMMAND",
                 process->comm, process->pid);
}

void holders_release_final(struct holders *holders)
{
    if (!holders)
        return;
    g_autoptr(GPtrArray) images = processes_list(holders->parts->processes);

    FOR_EACH_POINTER (const struct image, image, images) {
        if (image->state != IMAGE_FINAL)
            continue;
        report_if_unscanned(holders->parts->profile, image->record);
        g_hash_table_remove(holders->jobs, GUINT_TO_POINTER(image->id));
        g_hash_table_remove(holders->survivors, GUINT_TO_POINTER(image->id));
    }
}

void holders_finish(struct holders *holders)
{
    if (!holders)
        return;
    g_autoptr(GPtrArray) images = processes_list(holders->parts->processes);
    struct profile *profile = holders->parts->profile;

    FOR_EACH_POINTER (struct image, image, images) {
        struct job *job = g_hash_table_lookup(holders->jobs, GUINT_TO_POINTER(image->id));

        if (!needs_scan(holders, image) || !image->record->samples)
            continue;
        if (!job)
            g_hash_table_insert(holders->jobs, GUINT_TO_POINTER(image->id),
                                job = job_new(holders, image, false));
        run_job(holders, job);
    }
    FOR_EACH_POINTER (const struct image, image, images)
        report_if_unscanned(profile, image->record);
    if (profile_totals(profile).measured & HAS(LEAKED) ||
        !quality_count(&profile->quality, DIAG_NOT_SCANNED))
        profile->data.measured |= HAS(LEAKED) | HAS(LEAKED_BYTES);
}
