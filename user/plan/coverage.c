#include "plan/coverage.h"

#include "processor.h"
#include "profile/advice.h"
#include "source/sampler/sampler.h"

static const char *why_no_pages(const struct image *image)
{
    return image->mappings->len == 0 && image->has_foreign_code ? "not an " PROCESSOR_NAME
                                                                  " program"
                                                                : NULL;
}

static const char *why_no_allocator(const struct image *image)
{
    bool covered = image->coverage == COVERAGE_SOME;

    if (image->record->heap == &go_heap)
        return covered ? "a Go program: only its C allocations are seen"
                       : "a Go program, which manages its own heap";
    if (image->mappings->len == 0)
        return why_no_pages(image);
    if (!covered && !image_is_dynamic(image))
        return "a static program without a malloc symbol";
    if (!covered && image->start == START_ADOPTED)
        return "a program with no allocator that --runtime allows";
    return NULL;
}

static const char *why_no_sampler(const struct image *image)
{
    if (image->coverage == COVERAGE_SOME || image->mappings->len == 0 ||
        !advice_can_probe(image->record))
        return why_no_allocator(image);
    if (has_outdated_sampler(image))
        return OUTDATED_SAMPLER;
    /* A program that has just started may yet load the library. */
    return image->start == START_ADOPTED ? "a program without the sampling library" : NULL;
}

static char *advice_for_go(const struct profile_process *process)
{
    g_autofree char *heap = advice_on_live(process), *pages = advice_on_pages(process, NULL);

    return g_strconcat(heap, ", or ", pages, NULL);
}

static char *instead_of_probes(const struct uncovered *target)
{
    const struct profile_process *process = target->process;

    if (advice_can_probe(process))
        return process->ended ? NULL
                              : g_strdup_printf("check 'allocprof doctor -p %d'", process->pid);
    g_autofree char *pages = advice_on_pages(process, NULL);

    return g_strconcat(pages, "; for its blocks, " ADVICE_ON_SYMBOLS, NULL);
}

static char *instead_of_sampler(const struct uncovered *target)
{
    struct profile_process process = *target->process;
    const char *library = sampler_library(NULL);

    /* A command would have been given the sampler if it could take one. */
    if (target->was_started)
        process.traits |= TRAIT_REFUSES_SAMPLER;

    g_autofree char *advice = advice_on_view(&process, target->view);

    bool can_preload = (process.traits & (TRAIT_DYNAMIC | TRAIT_LINKED_MALLOC)) == TRAIT_DYNAMIC;

    return advice_can_sample(&process) && can_preload && library && !process.ended && !process.heap
               ? g_strconcat(advice, ", or start it with LD_PRELOAD=", library, NULL)
               : g_steal_pointer(&advice);
}

static char *instead_of_collectors(const struct uncovered *target)
{
    return target->process->heap ? advice_on_live(target->process)
                                 : advice_on_view(target->process, target->view);
}

char *coverage_advice(const struct coverage_terms *terms, const struct uncovered *target)
{
    const struct profile_process *process = target->process;
    /* Nothing is known of a process that was gone before its scan. */
    bool is_known = process->traits || process->heap || process->not_covered || !process->ended;
    g_autofree char *advice = !terms->instead || !is_known || process->traits & TRAIT_FOREIGN ? NULL
                              : process->heap == &go_heap ? advice_for_go(process)
                                                          : terms->instead(target);

    return advice ? g_strconcat("; ", advice, NULL) : g_strdup("");
}

#define EVERYONE_PAYS "every process; each one pays for the probes while they are in"

const struct coverage_terms terms_of_probes = {
    .why_not_covered = why_no_allocator,
    .instead = instead_of_probes,
    .failure = "no allocator found in",
    .failure_ending = ": it is gone, or has no allocator that --runtime allows",
    .everyone = EVERYONE_PAYS,
};

const struct coverage_terms terms_of_sampler = {
    .why_not_covered = why_no_sampler,
    .instead = instead_of_sampler,
    .failure = "cannot sample",
    .failure_ending = ": it is gone, or has no allocator",
    .everyone = EVERYONE_PAYS,
};

const struct coverage_terms terms_of_collectors = {
    .instead = instead_of_collectors,
    .failure = "no garbage collector that allocprof knows in",
    .failure_ending = "",
    .everyone = EVERYONE_PAYS,
};

const struct coverage_terms terms_of_pages = {
    .why_not_covered = why_no_pages,
    .failure = "cannot follow the pages of",
    .failure_ending = ": it is gone",
    .everyone = "the pages of every process",
};
