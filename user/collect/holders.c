#include "collect/holders.h"

#include "collect/samples.h"
#include "profile/holdings.h"
#include "snapshot/gaps.h"
#include "snapshot/stripped.h"
#include "target/image_table.h"
#include "target/memory/headroom.h"
#include "target/procfs.h"

#define STOPPING_US (2L * G_USEC_PER_SEC) /* for the threads that an exit has killed */
/* The list, the copy that sorts it, and the graph. */
#define BYTES_PER_LISTED_BLOCK (3 * (int64_t)sizeof(struct live_block))

struct job {
    const struct parts *parts;
    struct image *image;
    struct scan_request request;
    const GArray *judged; /* to leave out; may be NULL */
};

/* A program that embeds a runtime goes on after its shutdown, and may start it again. */
struct shutdowns {
    guint count;
    guint scanned;  /* how many of them */
    GArray *judged; /* struct live_block, by address: those that were live at the last scan */
};

struct holders {
    const struct parts *parts;
    struct thread_lister *lister;
    GHashTable *jobs, *shutdowns; /* image tables */
};

static void job_free(void *job)
{
    scan_request_release(&((struct job *)job)->request);
    g_free(job);
}

static void shutdowns_free(void *shutdowns)
{
    g_clear_pointer(&((struct shutdowns *)shutdowns)->judged, g_array_unref);
    g_free(shutdowns);
}

static struct shutdowns shutdowns_of(const struct holders *holders, const struct image *image)
{
    const struct shutdowns *known = image_table_find(holders->shutdowns, image);

    return known ? *known : (struct shutdowns){0};
}

struct holders *holders_new(const struct parts *parts)
{
    if (!parts->request->finds_holders)
        return NULL;
    return NEW(struct holders, parts, thread_lister_new(), image_table_new(job_free),
               image_table_new(shutdowns_free));
}

void holders_free(struct holders *holders)
{
    if (!holders)
        return;
    thread_lister_free(holders->lister);
    g_hash_table_unref(holders->jobs);
    g_hash_table_unref(holders->shutdowns);
    g_free(holders);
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
    const struct job *job = data;
    GArray *blocks = sources_list_blocks(job->parts->sources, job->image);

    if (job->judged)
        drop_judged(blocks, job->judged);
    return blocks;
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
    struct job *job = NEW(struct job, .parts = holders->parts, .image = image,
                          .judged = shutdowns_of(holders, image).judged);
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
                                             request->plan.sees_every_block &&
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
    /* Listed again if the target ran: a block that was freed meanwhile only looks lost. */
    g_autoptr(GArray) blocks = scan->has_run ? list_blocks(job) : g_array_ref(scan->listed);
    struct range found;

    FOR_EACH (const struct live_block, block, blocks) {
        struct sample *sample = samples_find(holders->parts->samples, block->row);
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

static int64_t live_blocks_of(const struct profile *profile, const struct profile_process *process)
{
    int64_t blocks = 0;

    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples)
        blocks += sample->process == process ? MAX(sample->counters.value[LIVE], 0) : 0;
    return blocks;
}

/* A scan lists the process's blocks all at once, before it can see how much memory is left. */
static bool has_room_to_list(const struct profile *profile, const struct job *job, GError **error)
{
    /* A sampled profile lists far fewer blocks than it counts. */
    int64_t blocks = profile_is_sampled(profile) ? 0 : live_blocks_of(profile, job->image->record);

    return headroom_check_for(job->request.thread, blocks * BYTES_PER_LISTED_BLOCK, error);
}

static void run_job(const struct holders *holders, struct job *job)
{
    const struct parts *parts = holders->parts;
    struct image *image = job->image;
    g_autoptr(GError) error = NULL;
    bool has_room = has_room_to_list(parts->profile, job, &error);
    g_autoptr(GArray) later = job->judged && has_room ? list_blocks(job) : NULL;

    if (later && !later->len) {
        total_holdings(parts->profile, image, HAS(LEAKED) | HAS(LEAKED_BYTES));
        image->record->is_scanned = true;
        return;
    }
    show_progress(parts->request, "scanning the memory of", image->comm);

    struct scan *scan = has_room ? scan_process(&job->request, &error) : NULL;

    show_progress(parts->request, NULL, NULL);
    image->record->is_scanned = true;
    if (!scan) {
        parts->profile->run.was_scan_refused |= error->domain == HEADROOM_ERROR;
        diagnose(&parts->profile->quality, DIAG_NOT_SCANNED, image->pid,
                 "holders and leaks are missing: %s", error->message);
        return;
    }
    add_holdings(holders, job, scan);
    stripped_files_record(scan, parts->profile, image->record);
    gaps_report(scan, &parts->profile->quality);
    image->record->memory.unsettled += scan->unsettled_bytes;
    scan_free(scan);
}

/* If a runtime shut down unscanned, its blocks cannot be told from leaks. */
static bool can_scan(const struct holders *holders, const struct image *image, guint shutdowns_due)
{
    struct shutdowns shutdowns = shutdowns_of(holders, image);

    return !image->record->is_scanned && shutdowns.scanned + shutdowns_due == shutdowns.count;
}

static void scan_held(const struct holders *holders, struct image *image)
{
    struct job *job = job_new(holders, image, true);

    if (image->record->samples)
        run_job(holders, job);
    job_free(job);
}

void holders_on_shutdown(struct holders *holders, const struct image *image)
{
    if (holders)
        ((struct shutdowns *)image_table_get(holders->shutdowns, image, sizeof(struct shutdowns)))
            ->count++;
}

bool holders_await_shutdown(const struct holders *holders, const struct image *image)
{
    return holders && can_scan(holders, image, 1);
}

void holders_scan_shutdown(struct holders *holders, struct image *image)
{
    struct job all = {.parts = holders->parts, .image = image};
    struct shutdowns *shutdowns = image_table_find(holders->shutdowns, image);

    scan_held(holders, image);
    image->record->is_scanned = false;
    g_clear_pointer(&shutdowns->judged, g_array_unref);
    shutdowns->judged = list_blocks(&all);
    g_array_sort(shutdowns->judged, compare_starts);
    shutdowns->scanned = shutdowns->count;
}

void holders_scan_ending(struct holders *holders, struct image *image)
{
    gint64 deadline = g_get_monotonic_time() + STOPPING_US;

    if (!can_scan(holders, image, 0))
        return;
    while (image->record->samples && proc_any_thread_runs(image->pid) &&
           g_get_monotonic_time() < deadline)
        g_usleep(200);
    scan_held(holders, image);
}

static bool needs_scan(const struct holders *holders, const struct image *image)
{
    return image->state == IMAGE_RUNNING && !image->is_ignored && can_scan(holders, image, 0);
}

void holders_prepare(struct holders *holders)
{
    if (!holders)
        return;
    const struct parts *parts = holders->parts;
    g_autoptr(GPtrArray) images = processes_list(parts->processes);

    FOR_EACH_POINTER (struct image, image, images)
        if (needs_scan(holders, image) && (image->record->samples || !parts->request->all))
            image_table_put(holders->jobs, image, job_new(holders, image, false));
    kernel_set_forgetting(parts->kernel, true);
}

/* What a program held when it ran another is gone, and no leak. */
static void report_if_unscanned(struct profile *profile, const struct profile_process *process)
{
    int named = quality_count(&profile->quality, DIAG_NOT_SCANNED);

    if (process->is_scanned || process->was_replaced || !process->samples ||
        named > NAMED_PROCESSES || !live_blocks_of(profile, process))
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
        image_table_remove(holders->jobs, image);
        image_table_remove(holders->shutdowns, image);
    }
}

void holders_finish(struct holders *holders)
{
    if (!holders)
        return;
    g_autoptr(GPtrArray) images = processes_list(holders->parts->processes);
    struct profile *profile = holders->parts->profile;

    FOR_EACH_POINTER (struct image, image, images) {
        struct job *job = image_table_find(holders->jobs, image);

        if (!needs_scan(holders, image) || !image->record->samples)
            continue;
        if (!job)
            job = image_table_put(holders->jobs, image, job_new(holders, image, false));
        run_job(holders, job);
    }
    FOR_EACH_POINTER (const struct image, image, images)
        report_if_unscanned(profile, image->record);
    if (profile_totals(profile).measured & HAS(LEAKED) ||
        !quality_count(&profile->quality, DIAG_NOT_SCANNED))
        profile->data.measured |= HAS(LEAKED) | HAS(LEAKED_BYTES);
}
