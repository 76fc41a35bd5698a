#include "collect/holders.h"

#include "profile/holdings.h"
#include "snapshot/gaps.h"
#include "target/procfs.h"

struct live_block {
    struct range range;
    uint64_t row;
    int64_t count, bytes; /* that it stands for */
};

struct job {
    const struct parts *parts;
    struct image *image;
    struct scan_request request;
    GArray *blocks; /* while they are listed */
};

struct holders {
    const struct parts *parts;
    const struct samples *samples;
    struct thread_lister *lister;
    GHashTable *jobs; /* by image id */
};

static void job_free(void *job)
{
    scan_request_release(&((struct job *)job)->request);
    g_free(job);
}

struct holders *holders_new(const struct parts *parts, const struct samples *samples)
{
    if (!parts->request->finds_holders)
        return NULL;
    return NEW(struct holders, parts, samples, thread_lister_new(),
               g_hash_table_new_full(NULL, NULL, NULL, job_free));
}

void holders_free(struct holders *holders)
{
    if (!holders)
        return;
    thread_lister_free(holders->lister);
    g_hash_table_unref(holders->jobs);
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

static GArray *list_blocks(void *data)
{
    struct job *job = data;

    job->blocks = ARRAY_OF(struct live_block);
    ledger_read_blocks(job->parts->ledger, note_block, job);
    if (job->parts->request->sample_bytes)
        join_picks(job->blocks);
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
    struct job *job = NEW(struct job, .parts = holders->parts, .image = image);
    pid_t thread = is_held ? image->thread : proc_live_thread(image->pid, 0);

    job->request = (struct scan_request){.pid = image->pid,
                                         .thread = thread ? thread : image->thread,
                                         .comm = image->comm,
                                         .lister = holders->lister,
                                         .is_held = is_held,
                                         .finds_holders = true,
                                         .list_blocks = list_blocks,
                                         .origin_at = origin_at,
                                         .data = job,
                                         .has_older_blocks =
                                             !request->sample_bytes &&
                                             (image->start != START_EXEC || !request->command)};
    scan_prepare(&job->request);
    return job;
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
    FOR_EACH_POINTER (struct sample, sample, profile->samples)
        if (sample->process == job->image->record && sample->counters.measured & HAS(LIVE))
            sample_total_holdings(sample, scan_counters(scan));
}

static void run_job(const struct holders *holders, struct job *job)
{
    const struct parts *parts = holders->parts;

    show_progress(parts->request, "scanning the memory of", job->image->comm);

    struct scan *scan = scan_process(&job->request, NULL);

    show_progress(parts->request, NULL, NULL);
    if (!scan)
        return;
    add_holdings(holders, job, scan);
    gaps_report(scan, &parts->profile->quality);
    job->image->record->is_scanned = true;
    job->image->record->memory.unsettled = scan->unsettled_bytes;
    scan_free(scan);
}

void holders_scan_ending(struct holders *holders, struct image *image)
{
    if (!holders || image->record->is_scanned || !image->record->samples)
        return;
    struct job *job = job_new(holders, image, true);

    run_job(holders, job);
    job_free(job);
}

static bool needs_scan(const struct image *image)
{
    return image->state == IMAGE_RUNNING && !image->record->is_scanned && !image->is_ignored &&
           !image->is_shutting_down;
}

void holders_prepare(struct holders *holders)
{
    if (!holders)
        return;
    const struct parts *parts = holders->parts;
    g_autoptr(GPtrArray) images = processes_list(parts->processes);

    FOR_EACH_POINTER (struct image, image, images)
        if (needs_scan(image) && (image->record->samples || !parts->request->all))
            g_hash_table_insert(holders->jobs, GUINT_TO_POINTER(image->id),
                                job_new(holders, image, false));
    kernel_set_forgetting(parts->kernel, true);
}

/* What a program held when it ran another is gone, and no leak. */
static void report_unscanned(struct profile *profile)
{
    const struct profile_process *first = NULL;
    bool are_several = false, has_scanned = false;

    FOR_EACH_POINTER (const struct sample, sample, profile->samples) {
        const struct profile_process *process = sample->process;

        has_scanned |= sample->counters.measured & HAS(LEAKED);
        if (sample->counters.measured & HAS(LEAKED) || sample->counters.value[LIVE] <= 0 ||
            !process || process->was_replaced || !process->pid)
            continue;
        are_several |= first && first != process;
        first = first ? first : process;
    }
    if (first)
        diagnose(&profile->quality, DIAG_NOT_SCANNED, first->pid,
                 "%s (%d)%s ended before its memory could be scanned, so holders and leaks are "
                 "missing there; stop profiling while it runs, or start it with -- COMMAND",
                 first->comm, first->pid, are_several ? ", and others," : "");
    if (has_scanned || !first)
        profile->measured |= HAS(LEAKED) | HAS(LEAKED_BYTES);
}

void holders_finish(struct holders *holders)
{
    if (!holders)
        return;
    g_autoptr(GPtrArray) images = processes_list(holders->parts->processes);

    FOR_EACH_POINTER (struct image, image, images) {
        struct job *job = g_hash_table_lookup(holders->jobs, GUINT_TO_POINTER(image->id));

        if (!needs_scan(image) || !image->record->samples)
            continue;
        if (!job)
            g_hash_table_insert(holders->jobs, GUINT_TO_POINTER(image->id),
                                job = job_new(holders, image, false));
        run_job(holders, job);
    }
    report_unscanned(holders->parts->profile);
}
