#include "profile/advice.h"

#include "profile/collected_heap.h"

#define SAMPLE "--sample 512K"
#define INJECT " --inject"
#define BURSTS "--max-overhead 5"
#define EXACT_TIME "-d 10"
#define CHECK_NS 2000000000

static bool has(const struct profile_process *process, unsigned any_of_traits)
{
    return process->traits & any_of_traits;
}

static bool runs(const struct profile_process *process)
{
    return process->pid && !process->ended;
}

/* Go's C library, if it has one, makes next to none of its blocks. */
bool advice_can_probe(const struct profile_process *process)
{
    return has(process, TRAIT_DYNAMIC | TRAIT_MALLOC) && process->heap != &go_heap;
}

bool advice_can_sample(const struct profile_process *process)
{
    return advice_can_probe(process) && !has(process, TRAIT_REFUSES_SAMPLER) &&
           process->heap != &julia_heap;
}

static char *join_words(const char *first, const char *second)
{
    return g_strconcat(first, *first && *second ? " " : "", second, NULL);
}

char *advice_command(const struct profile_process *process, const char *options)
{
    g_autofree char *start = join_words("allocprof", options);

    return runs(process) ? g_strdup_printf("'%s -p %d'", start, process->pid)
                         : g_strdup_printf("'%s -- COMMAND'", start);
}

char *advice_sampled(const struct profile_process *process, const char *options)
{
    g_autofree char *all = join_words(runs(process) ? SAMPLE INJECT : SAMPLE, options);

    return advice_command(process, all);
}

char *advice_exact(const struct profile_process *process, const char *options)
{
    g_autofree char *all = join_words(options, runs(process) ? EXACT_TIME : "");
    g_autofree char *command = advice_command(process, all);

    return g_strconcat(command, ", which " EXACT_COST, NULL);
}

/* Takes over `means`. */
static char *clause(const char *aim, char *means)
{
    g_autofree char *owned = means;

    return g_strconcat(aim, " with ", owned, NULL);
}

static char *list_heap(const struct profile_process *process)
{
    g_autofree char *aim = g_strconcat("list ", process->heap->title, NULL);

    return clause(aim, collected_heap_lister(process->heap, runs(process) ? process->pid : 0));
}

/* Beside a mode that sees blocks, a run on pages knows not to send the user back to them. */
static char *pages_command(const struct profile_process *process, const struct profile *after)
{
    if (after && advice_can_sample(process) && profile_is_sampled(after))
        return advice_sampled(process, "--pages");
    if (after && !advice_can_sample(process) && !process->heap &&
        after->data.measured & HAS(LIVE_BYTES))
        return advice_command(process, BURSTS " --pages");
    return advice_command(process, "--pages");
}

char *advice_on_pages(const struct profile_process *process, const struct profile *after)
{
    return clause("see which code touches new memory", pages_command(process, after));
}

char *advice_on_allocations(const struct profile_process *process)
{
    if (!advice_can_probe(process))
        return advice_on_pages(process, NULL);
    return clause("see which code allocates", advice_can_sample(process)
                                                  ? advice_sampled(process, "")
                                                  : advice_command(process, BURSTS));
}

/* Only the sampler and an exact profile follow frees. */
static char *follow_blocks(const struct profile_process *process, const char *aim,
                           const char *options)
{
    if (process->heap)
        return list_heap(process);
    if (!advice_can_probe(process))
        return advice_on_pages(process, NULL);
    return clause(aim,
                  (advice_can_sample(process) ? advice_sampled : advice_exact)(process, options));
}

char *advice_on_live(const struct profile_process *process)
{
    return follow_blocks(process, "see which code makes what stays", "-m live-bytes");
}

char *advice_on_holders(const struct profile_process *process)
{
    return follow_blocks(process,
                         runs(process) ? "see what it allocates from now on, and who keeps that,"
                                       : "see what it allocates, and who keeps that,",
                         "--by region,holder");
}

char *advice_on_contents(const struct profile_process *process)
{
    if (process->heap)
        return list_heap(process);
    if (!runs(process) || !has(process, TRAIT_PYTHON | TRAIT_GLIBC | TRAIT_OTHER_MALLOC))
        return NULL;
    return clause("see what it holds", advice_command(process, "snapshot --by holder"));
}

char *advice_on_view(const struct profile_process *process, const struct view *view)
{
    if (view && view_has(view, KEY_HOLDER))
        return advice_on_holders(process);
    return view && counter_is(view->metric, NEEDS_FREES) ? advice_on_live(process)
                                                         : advice_on_allocations(process);
}

/* The process that advice on a whole profile is for: the busiest. NULL if none has rows. */
static const struct profile_process *subject_of(const struct profile *profile)
{
    g_autoptr(GHashTable) sums = g_hash_table_new(NULL, NULL);
    const struct profile_process *subject = NULL;
    size_t most = 0;

    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples) {
        size_t sum = GPOINTER_TO_SIZE(g_hash_table_lookup(sums, sample->process)) + 1 +
                     sample->counters.value[ALLOCS];

        g_hash_table_insert(sums, sample->process, GSIZE_TO_POINTER(sum));
        if (sample->process && sum > most) {
            subject = sample->process;
            most = sum;
        }
    }
    return subject;
}

static bool has_python_frame(const struct stack *stack)
{
    for (guint i = 0; i < stack->depth; i++) {
        const struct function *function = stack->frames[i]->function;

        if (function->interpreted && function->file && g_str_has_suffix(function->file, ".py"))
            return true;
    }
    return false;
}

/* Of the runtimes' objects, the sampler sees only Python's. */
static bool sampler_sees_rows(const struct profile *profile, const struct profile_process *subject)
{
    bool has_objects = false;

    if (!advice_can_sample(subject) ||
        HAS(profile->run.metric) & (HAS(TASKS) | HAS(RETAINS) | HAS(RELEASES)))
        return false;
    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples) {
        if (sample->type && has_python_frame(sample->stack))
            return true;
        has_objects |= sample->type && sample->counters.measured & HAS(BYTES);
    }
    return !has_objects;
}

char *advice_on_bursts(const struct profile *profile, bool are_dense)
{
    const struct profile_process *subject = subject_of(profile);
    g_autofree char *sampled =
        subject && sampler_sees_rows(profile, subject) ? advice_sampled(subject, "") : NULL;

    if (!are_dense)
        return g_strconcat("profile for longer, or raise --max-overhead",
                           sampled ? ", or use " : NULL, sampled, NULL);
    if (sampled || !subject)
        return sampled ? g_strconcat("use ", sampled, NULL) : NULL;
    g_autofree char *command = advice_command(subject, "--no-frees -d 1");

    return g_strconcat("check with ", command, ", which " EXACT_COST " for that second", NULL);
}

char *advice_on_cost_for(const struct profile *profile, const struct profile_process *subject)
{
    bool needs_frees = counter_is(profile->run.metric, NEEDS_FREES);

    if (profile->run.metric == TEMPORARY || profile->run.metric == BALANCE ||
        counter_is(profile->run.metric, NEEDS_SCAN))
        return NULL;
    g_autofree char *name = g_strdelimit(g_strdup(counter_name(profile->run.metric)), "_", '-');
    g_autofree char *metric =
        profile->run.metric == BYTES ? g_strdup("") : g_strconcat("-m ", name, NULL);
    g_autofree char *in_bursts = join_words(BURSTS, metric);
    g_autofree char *bursts = needs_frees ? NULL : advice_command(subject, in_bursts);
    g_autofree char *sampled =
        sampler_sees_rows(profile, subject) ? advice_sampled(subject, metric) : NULL;

    return bursts && sampled ? g_strconcat(bursts, " or ", sampled, NULL)
                             : g_strdup(bursts ? bursts : sampled);
}

char *advice_on_cost(const struct profile *profile)
{
    const struct profile_process *subject = subject_of(profile);
    /* A short run without frees is what a user checks estimates with. */
    bool is_check = !(profile->data.measured & HAS(FREES)) && profile->run.duration_ns < CHECK_NS;

    return subject && !is_check ? advice_on_cost_for(profile, subject) : NULL;
}

/* The message as it would be for a process that has ended. */
static char *without_pid(const char *message, int pid)
{
    g_autofree char *attach = g_strdup_printf(" -p %d'", pid);
    g_autofree char *jcmd = g_strdup_printf("'jcmd %d ", pid);
    GString *text = g_string_new(message);

    g_string_replace(text, jcmd, "'jcmd PID ", 0);
    if (g_string_replace(text, attach, " -- COMMAND'", 0)) {
        g_string_replace(text, SAMPLE INJECT, SAMPLE, 0);
        g_string_replace(text, " " EXACT_TIME " --", " --", 0);
    }
    return g_string_free(text, FALSE);
}

void advice_forget_ended(struct profile *profile)
{
    g_autoptr(GHashTable) running = g_hash_table_new(NULL, NULL);

    FOR_EACH_POINTER (const struct profile_process, process, profile->data.processes)
        if (runs(process))
            g_hash_table_add(running, GINT_TO_POINTER(process->pid));
    for (guint i = 0; i < profile->quality.diagnostics->len; i++) {
        const struct diagnostic *each = profile->quality.diagnostics->pdata[i];

        if (!each->names_pid || g_hash_table_contains(running, GINT_TO_POINTER(each->pid)))
            continue;
        g_autofree char *message = without_pid(each->message, each->pid);

        quality_reword(&profile->quality, i, message);
    }
}

void advice_fit_view(struct profile *profile, const struct view *view)
{
    bool by_holder = view_has(view, KEY_HOLDER), has_window = view->last_us || by_holder;
    bool is_live = view->metric == LIVE_BYTES;
    const struct {
        const char *advice;
        bool is_idle; /* the view has that option, or would refuse it */
    } changes[] = {
        {ADVICE_RANK_BY_LIVE, is_live || counter_is(view->metric, NEEDS_SCAN)},
        {ADVICE_RANK_BY_PAGES, view->metric == RESIDENT_BYTES || by_holder},
        {ADVICE_RANK_BY_PEAK, view->asks_for_peak || view->metric == AT_PEAK_BYTES || by_holder},
        {ADVICE_LAST_BLOCKS, has_window},
        {ADVICE_LAST_PAGES, has_window},
        {ADVICE_LONGER, has_window},
        {ADVICE_CALLERS, view->cumulative},
        {ADVICE_NO_FREES, has_window || counter_is(view->metric, NEEDS_FREES)},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(changes); i++)
        if (changes[i].is_idle)
            quality_drop_advice(&profile->quality, changes[i].advice);
}
