#include "profile/advice.h"

#include "profile/collected_heap.h"

#define SAMPLE "--sample 512K"
#define INJECT " --inject"
#define EXACT_TIME "-d 10"

static bool has(const struct profile_process *process, unsigned any_of_traits)
{
    return process->traits & any_of_traits;
}

static bool runs(const struct profile_process *process)
{
    return process->pid && !process->ended;
}

/* Go's C library, if it has one, makes next to none of its blocks. */
static bool can_probe(const struct profile_process *process)
{
    return has(process, TRAIT_DYNAMIC | TRAIT_MALLOC) && process->heap != &go_heap;
}

bool advice_can_sample(const struct profile_process *process)
{
    return has(process, TRAIT_DYNAMIC) &&
           !has(process, TRAIT_LINKED_MALLOC | TRAIT_REFUSES_SAMPLER) &&
           process->heap != &go_heap && process->heap != &julia_heap;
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

char *advice_on_pages(const struct profile_process *process, bool with_sampler)
{
    return clause("see which code touches new memory", with_sampler && advice_can_sample(process)
                                                           ? advice_sampled(process, "--pages")
                                                           : advice_command(process, "--pages"));
}

char *advice_on_allocations(const struct profile_process *process)
{
    if (!can_probe(process))
        return advice_on_pages(process, false);
    return clause("see which code allocates", advice_can_sample(process)
                                                  ? advice_sampled(process, "")
                                                  : advice_command(process, "--max-overhead 5"));
}

/* Only the sampler and an exact profile follow frees. */
static char *follow_blocks(const struct profile_process *process, const char *aim,
                           const char *options)
{
    if (process->heap)
        return list_heap(process);
    if (!can_probe(process))
        return advice_on_pages(process, false);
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
    bool is_walked = has(process, TRAIT_PYTHON) ||
                     (has(process, TRAIT_GLIBC) && !has(process, TRAIT_OTHER_MALLOC));

    if (process->heap)
        return list_heap(process);
    if (!runs(process) || !is_walked)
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

const struct profile_process *advice_subject(const struct profile *profile)
{
    const struct profile_process *subject = NULL;

    FOR_EACH_POINTER (const struct profile_process, process, profile->processes)
        if (process->samples > (subject ? subject->samples : 0))
            subject = process;
    return subject;
}
