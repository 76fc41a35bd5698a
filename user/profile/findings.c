#include "profile/findings.h"

#include "profile/amounts.h"
#include "profile/narrow.h"

#define NOTABLE_BYTES (16 << 20)
#define NOTABLE_POOLS (1 << 20)
#define BLOCK_OVERHEAD 16   /* what an allocator adds to a block, roughly */
#define SMALL_BLOCK 65536   /* a larger one may well be left untouched */
#define BURSTS_UNDERCOUNT 4 /* their totals may be so many times too low */
#define FULL_GENERATION 2

struct held {
    int64_t blocks, live_bytes, at_peak_bytes;
    int64_t unfollowed_bytes; /* allocated, where frees are not seen */
};

static GHashTable *held_by_process(const struct profile *profile)
{
    GHashTable *holdings = g_hash_table_new_full(NULL, NULL, NULL, g_free);

    FOR_EACH_POINTER (const struct sample, sample, profile->samples) {
        struct held *holding = g_hash_table_lookup(holdings, sample->process);
        const int64_t *value = sample->counters.value;

        if (!holding)
            g_hash_table_insert(holdings, sample->process, holding = g_new0(struct held, 1));
        holding->blocks += value[LIVE];
        holding->live_bytes += value[LIVE_BYTES];
        holding->at_peak_bytes +=
            sample->counters.measured & HAS(LIVE_BYTES) ? value[AT_PEAK_BYTES] : 0;
        if (!(sample->counters.measured & HAS(LIVE_BYTES)))
            holding->unfollowed_bytes += value[BYTES] + BLOCK_OVERHEAD * value[ALLOCS];
    }
    return holdings;
}

static bool replaces_older(const struct memory *memory, const struct held *held)
{
    return held->live_bytes > NOTABLE_BYTES && !memory->is_stale &&
           memory->anon_start > held->live_bytes / 2 &&
           memory->anon_end - memory->anon_start < held->live_bytes / 4 && memory->older_frees &&
           (4 * memory->older_frees >= held->blocks ||
            held->live_bytes < SMALL_BLOCK * held->blocks);
}

/* `lost` may be any process's. Returns whether it found something. */
static bool judge_memory(struct profile *profile, const struct profile_process *process,
                         const struct held *held, const struct held *lost)
{
    int64_t growth = process->memory.anon_end - process->memory.anon_start;
    int64_t explained = held->live_bytes + BLOCK_OVERHEAD * held->blocks + held->unfollowed_bytes +
                        lost->live_bytes + lost->unfollowed_bytes;

    /* As most processes are. Under -a our own calls of malloc trap, so text is dear. */
    if (growth <= NOTABLE_BYTES && held->live_bytes <= NOTABLE_BYTES)
        return false;
    g_autofree char *grown = format_bytes(growth), *live = format_bytes(held->live_bytes);

    if (replaces_older(&process->memory, held)) {
        diagnose(&profile->quality, DIAG_REPLACED_OLDER, process->pid,
                 "the %s that is live in %s (%d) mostly replaced older blocks, as in a full "
                 "cache, and is no sign of a leak: its anonymous memory changed by only %s",
                 live, process->comm, process->pid, grown);
        return true;
    }
    if (g_strcmp0(profile->quality.method, "bursts") == 0)
        explained *= BURSTS_UNDERCOUNT;
    if (growth <= NOTABLE_BYTES || explained >= growth / 2)
        return false;
    if (process->most_live_bytes < growth / 2) {
        /* Then the rows shown are those of pages, which have a warning of their own. */
        if (profile->metric == RESIDENT_BYTES)
            return false;
        g_autofree char *rows = format_bytes(held->live_bytes + held->unfollowed_bytes);
        g_autofree char *where = g_strdup_printf(
            "where its memory is with 'allocprof snapshot -p %d', and ", process->pid);

        diagnose(&profile->quality, DIAG_UNEXPLAINED_GROWTH, process->pid,
                 "%s (%d) grew by %s, and its rows explain at most %s, so they are not the cause: "
                 "it may be mmap, thread stacks, loaded code, older blocks or an allocator without "
                 "symbols; see %swho touches it with %s",
                 process->comm, process->pid, grown, rows, process->ended ? "" : where,
                 profile->measured & HAS(RESIDENT_BYTES) ? "-m resident-bytes" : "--pages");
        return true;
    }
    /* A program that tidies up before it exits has no use for the memory back. */
    if (process->ended && !process->was_killed)
        return false;
    g_autofree char *peak = format_bytes(process->most_live_bytes);

    diagnose(&profile->quality, DIAG_FRAGMENTATION, process->pid,
             "%s (%d) grew by %s, but only %s is live: it held %s at its peak, and its allocator "
             "has not given the freed memory back",
             process->comm, process->pid, grown, live, peak);
    return true;
}

static void judge_pages(struct profile *profile)
{
    const struct profile_process *pooled = NULL;
    int64_t pooled_bytes = 0, total = profile_totals(profile).value[RESIDENT_BYTES];
    int named = 0;

    FOR_EACH_POINTER (const struct profile_process, process, profile->processes) {
        int64_t growth = process->memory.anon_end - process->memory.anon_start;

        pooled_bytes += process->pooled_bytes;
        if (!pooled || process->pooled_bytes > pooled->pooled_bytes)
            pooled = process;
        if (process->unattributed_bytes <= MAX(NOTABLE_BYTES, growth / 2) ||
            named++ >= NAMED_PROCESSES)
            continue;
        g_autofree char *amount = format_bytes(process->unattributed_bytes);

        diagnose(&profile->quality, DIAG_UNEXPLAINED_GROWTH, process->pid,
                 "%s of the growth of %s (%d) came with no page fault, as with mlock, direct I/O "
                 "or pages merged into huge ones; see where its memory is with 'allocprof "
                 "snapshot -p %d'",
                 amount, process->comm, process->pid, process->pid);
    }
    if (pooled && pooled_bytes > MAX(NOTABLE_POOLS, total / 5))
        diagnose(&profile->quality, DIAG_FIRST_TOUCH, pooled->pid,
                 "many pages of %s (%d) are its allocator's, so their first touch need not be the "
                 "leak: small blocks reuse what other code has touched; %s",
                 pooled->comm, pooled->pid,
                 profile->measured & HAS(LIVE_BYTES)
                     ? "rank by -m live-bytes"
                     : "find a leak of those with -m live-bytes and no --pages, or at "
                       "less cost with --sample 512K (and under -p, --inject)");
}

void findings_on_memory(struct profile *profile)
{
    static const struct held nothing;
    g_autoptr(GHashTable) holdings = held_by_process(profile);
    const struct held *lost = g_hash_table_lookup(holdings, NULL);
    int named = 0;

    FOR_EACH_POINTER (struct profile_process, process, profile->processes) {
        const struct held *held = g_hash_table_lookup(holdings, process);

        held = held ? held : &nothing;
        process->most_live_bytes =
            MAX(process->most_live_bytes, MAX(held->live_bytes, held->at_peak_bytes));
        /* Trimming takes samples away from ended processes. */
        if (!process->memory.is_known || process->not_covered ||
            !(profile->measured & HAS(BYTES)) || (process->ended && profile->is_trimmed) ||
            named == NAMED_PROCESSES)
            continue;
        if (judge_memory(profile, process, held, lost && profile->lost ? lost : &nothing)) {
            process->is_notable = true;
            named++;
        }
    }
    if (profile->measured & HAS(RESIDENT_BYTES))
        judge_pages(profile);
}

static void find_uncollected(struct profile *profile, const struct view *view)
{
    g_autoptr(GHashTable) uncollected = g_hash_table_new(NULL, NULL);

    FOR_EACH_POINTER (const struct gc_figures, gc, profile->gc)
        if (gc->generation == FULL_GENERATION && gc->collections == 0 && gc->interpreter == 0)
            g_hash_table_add(uncollected, GINT_TO_POINTER(gc->pid));
    FOR_EACH_POINTER (const struct sample, sample, profile->samples) {
        const struct profile_process *process = sample->process;

        if (!process || !sample->type || sample->counters.value[LIVE] <= 0 ||
            !view_shows(view, sample) ||
            !g_hash_table_contains(uncollected, GINT_TO_POINTER(process->pid)))
            continue;
        diagnose(&profile->quality, DIAG_NO_FULL_COLLECTION, process->pid,
                 "%s (%d) ran no full garbage collection meanwhile, so live objects may be "
                 "cycles that only wait for one",
                 process->comm, process->pid);
        return;
    }
}

/* CPython reuses these without its allocator, which is all that the sampler sees. */
static void find_reused(struct profile *profile, const struct view *view)
{
    static const char *const types[] = {"dict", "list", "tuple", "float", NULL};
    int64_t total = 0, reused = 0;

    FOR_EACH_POINTER (const struct sample, sample, profile->samples) {
        int64_t live = view_shows(view, sample) ? sample->counters.value[LIVE_BYTES] : 0;

        total += live;
        reused += sample->type && g_strv_contains(types, sample->type) ? live : 0;
    }
    if (reused > total / 20)
        diagnose(&profile->quality, DIAG_FREE_LISTS, 0,
                 "Python reuses dicts, lists, tuples and floats unseen by --sample, so a live one "
                 "may be charged to the code that made an earlier one in its place");
}

struct namelessness {
    enum counter metric;
    int64_t total, unnamed;
    GHashTable *by_module; /* int64_t */
};

static void weigh_region(void *data, const struct group_key *key G_GNUC_UNUSED,
                         const struct sample *sample, guint frame)
{
    struct namelessness *count = data;
    const struct function *function = sample->stack->frames[frame]->function;
    int64_t weight = MAX(sample->counters.value[count->metric], 0);

    count->total += weight;
    if (!function->unnamed || !function->module || !weight)
        return;
    int64_t *sum = g_hash_table_lookup(count->by_module, function->module);

    if (!sum)
        g_hash_table_insert(count->by_module, (char *)function->module, sum = g_new0(int64_t, 1));
    *sum += weight;
    count->unnamed += weight;
}

static void find_unnamed(struct profile *profile, const struct view *view)
{
    g_autoptr(GHashTable) by_module = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(Narrowed) shown = profile_narrow(profile, view);
    struct namelessness count = {view->metric, 0, 0, by_module};
    struct view plain = *view;
    const char *worst = NULL;
    int64_t most = 0;
    GHashTableIter each;
    void *module, *sum;

    plain.cumulative = false;
    profile_visit(shown, &plain, weigh_region, &count);
    for (g_hash_table_iter_init(&each, by_module); g_hash_table_iter_next(&each, &module, &sum);) {
        if (*(int64_t *)sum > most || (*(int64_t *)sum == most && g_strcmp0(module, worst) < 0)) {
            most = *(int64_t *)sum;
            worst = module;
        }
    }
    if (count.unnamed > count.total / 5)
        diagnose(&profile->quality, DIAG_MISSING_SYMBOLS, 0,
                 "%.0f%% of %s is in functions without a name, most of it in %s",
                 100 * (double)count.unnamed / (double)count.total, counter_name(view->metric),
                 worst);
}

void findings_on_view(struct profile *profile, const struct view *view)
{
    profile->metric = view->metric;
    quality_drop(&profile->quality, DIAG_NO_FULL_COLLECTION, ANY_PID);
    quality_drop(&profile->quality, DIAG_MISSING_SYMBOLS, ANY_PID);
    quality_drop(&profile->quality, DIAG_FREE_LISTS, ANY_PID);
    /* A scan tells garbage from the rest, and who holds what. */
    if ((view->metric == LIVE || view->metric == LIVE_BYTES) && !view_has(view, KEY_HOLDER)) {
        find_uncollected(profile, view);
        if (g_strcmp0(profile->quality.method, "sampling") == 0)
            find_reused(profile, view);
    }
    if (!view_has(view, KEY_HOLDER) || view_has(view, KEY_REGION) || view_has(view, KEY_LINE))
        find_unnamed(profile, view);
}
