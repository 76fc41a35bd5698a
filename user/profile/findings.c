#include "profile/findings.h"

#include "profile/advice.h"
#include "profile/amounts.h"
#include "profile/collected_heap.h"
#include "profile/growth.h"
#include "profile/narrow.h"

#define FULL_GENERATION 2

void findings_on_memory(struct profile *profile)
{
    growth_judge(profile);
    advice_forget_ended(profile);
}

static void find_uncollected(struct profile *profile, const struct view *view)
{
    g_autoptr(GHashTable) uncollected = g_hash_table_new(NULL, NULL);

    FOR_EACH_POINTER (const struct gc_figures, gc, profile->data.gc)
        if (gc->generation == FULL_GENERATION && gc->collections == 0 && gc->interpreter == 0)
            g_hash_table_add(uncollected, GINT_TO_POINTER(gc->pid));
    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples) {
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
static bool is_reused(const struct sample *sample)
{
    static const char *const containers[] = {"dict", "list", "tuple", NULL};

    return sample->type && sample->process &&
           (g_str_equal(sample->type, "float") ||
            (!(sample->process->traits & TRAIT_CLOSED_FREE_LISTS) &&
             g_strv_contains(containers, sample->type)));
}

static void find_reused(struct profile *profile, const struct view *view)
{
    const struct sample *largest = NULL;
    int64_t total = 0, reused = 0;

    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples) {
        int64_t live = view_shows(view, sample) ? sample->counters.value[LIVE_BYTES] : 0;

        total += live;
        if (!is_reused(sample))
            continue;
        reused += live;
        largest = !largest || live > largest->counters.value[LIVE_BYTES] ? sample : largest;
    }
    if (!largest || reused <= total / 20)
        return;
    g_autofree char *contents = advice_on_contents(largest->process);
    g_autofree char *holders = advice_on_holders(largest->process);

    diagnose(&profile->quality, DIAG_FREE_LISTS, 0,
             "Python reuses %s unseen by the sampler, so a live one "
             "may be charged to the code that made an earlier one in its place; %s",
             largest->process->traits & TRAIT_CLOSED_FREE_LISTS ? "floats"
                                                                : "dicts, lists, tuples and floats",
             contents ? contents : holders);
}

/* " (3 MiB of its 80 MiB of anonymous memory)", if that is known. */
static char *native_part(const struct profile *profile, const struct profile_process *process)
{
    int64_t live = 0;

    if (!(profile->data.measured & HAS(LIVE_BYTES)) || !process->memory.is_known)
        return g_strdup("");
    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples)
        live += sample->process == process ? sample->counters.value[LIVE_BYTES] : 0;

    g_autofree char *part = format_bytes(live), *whole = format_bytes(process->memory.anon_end);

    return g_strdup_printf(", which hold %s beside its %s of anonymous memory", part, whole);
}

static void find_collected_heaps(struct profile *profile, const struct view *view)
{
    /* Probes see Julia allocate, though never free. */
    bool sees_julia = !profile_is_sampled(profile) && !counter_is(view->metric, NEEDS_FREES);
    int named = 0;

    if (!(profile->data.measured & HAS(BYTES)) || view->metric == RESIDENT_BYTES)
        return;
    FOR_EACH_POINTER (const struct profile_process, process, profile->data.processes) {
        if (!process->heap || process->not_covered ||
            (process->heap == &julia_heap && sees_julia) || (view->running && process->ended) ||
            (!process->samples && profile->data.processes->len > 1) || named++ >= NAMED_PROCESSES)
            continue;
        g_autofree char *part = native_part(profile, process), *advice = advice_on_live(process);

        diagnose(&profile->quality, DIAG_COLLECTED_HEAP, process->pid,
                 "only the native blocks of %s (%d) are ranked%s; %s", process->comm, process->pid,
                 part, advice);
    }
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
    g_auto(Selection) shown = profile_narrow(profile, view);
    struct namelessness count = {view->metric, 0, 0, by_module};
    struct view plain = *view;
    const char *worst = NULL;
    int64_t most = 0;
    GHashTableIter each;
    void *module, *sum;

    plain.cumulative = false;
    selection_visit(&shown, &plain, weigh_region, &count);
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
    profile->run.metric = view->metric;
    /* Each of these warnings, or its advice, depends on which processes still run. */
    if (profile->run.lacks_endings)
        return;
    quality_drop(&profile->quality, DIAG_NO_FULL_COLLECTION, ANY_PID);
    quality_drop(&profile->quality, DIAG_MISSING_SYMBOLS, ANY_PID);
    quality_drop(&profile->quality, DIAG_FREE_LISTS, ANY_PID);
    quality_drop(&profile->quality, DIAG_UNALLOCATED_GROWTH, ANY_PID);
    if (view->last_us && view->metric == LIVE_BYTES)
        growth_judge_window(profile, view);
    if (!profile->run.is_snapshot) {
        quality_drop(&profile->quality, DIAG_COLLECTED_HEAP, ANY_PID);
        find_collected_heaps(profile, view);
    }
    /* A scan tells garbage from the rest, and who holds what. */
    if ((view->metric == LIVE || view->metric == LIVE_BYTES) && !view_has(view, KEY_HOLDER)) {
        find_uncollected(profile, view);
        if (profile_is_sampled(profile))
            find_reused(profile, view);
    }
    if (!view_has(view, KEY_HOLDER) || view_has(view, KEY_REGION) || view_has(view, KEY_LINE))
        find_unnamed(profile, view);
    advice_fit_view(profile, view);
}
