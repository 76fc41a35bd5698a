#include "plan/plan.h"

#include "plan/coverage.h"

/* The budgets of -a, in percent. Exact figures are worth more than further bursts. */
#define EXACT_OVERHEAD 10
#define BURSTS_OVERHEAD 5

/* One way to see allocations. Pages can be followed beside any but the collectors'. */
struct approach {
    const struct source *sources[ORIGIN_COUNT]; /* up to a NULL */
    unsigned needed;                            /* enum supply: a language must have one of these */
    unsigned wanted;                            /* and then gives these too, if it can */
    const struct coverage_terms *terms;
    enum count_method method;
};

#define ALL_OF_A_COLLECTOR (SUPPLY_GC_FIGURES | SUPPLY_GC_PAUSES)

static const struct approach every_event = {{&heap_source, &regions_source},
                                            SUPPLY_OBJECTS | SUPPLY_FRAMES,
                                            ALL_OF_A_COLLECTOR,
                                            &terms_of_probes,
                                            METHOD_EXACT};
static const struct approach bursts = {{&heap_source},
                                       SUPPLY_OBJECTS | SUPPLY_FRAMES,
                                       ALL_OF_A_COLLECTOR,
                                       &terms_of_probes,
                                       METHOD_BURSTS};
/* Timing each collection would cost more than the sampling does. */
static const struct approach sampling = {{&sampler_source},
                                         SUPPLY_PICKS,
                                         SUPPLY_FRAMES | SUPPLY_GC_FIGURES,
                                         &terms_of_sampler,
                                         METHOD_SAMPLING};
static const struct approach windows = {.sources = {&heap_source},
                                        .needed = SUPPLY_FRAMES,
                                        .wanted = SUPPLY_OBJECTS,
                                        .terms = &terms_of_probes};
static const struct approach collectors = {.needed = ALL_OF_A_COLLECTOR,
                                           .terms = &terms_of_collectors};
static const struct approach no_allocations = {.terms = &terms_of_pages};

static const struct approach *choose_approach(const struct wishes *wishes)
{
    return wishes->windows        ? &windows
           : wishes->max_overhead ? &bursts
           : wishes->sample_bytes ? &sampling
           : wishes->gc_only      ? &collectors
           : wishes->pages        ? &no_allocations
                                  : &every_event;
}

static void add(struct plan *plan, const struct wishes *wishes, struct instrument instrument)
{
    if (wishes->runtimes & 1U << instrument.source->origin)
        plan->instruments[instrument.source->origin] = instrument;
}

static unsigned supplies_of(const struct language *language, const struct approach *approach,
                            const struct plan *plan)
{
    unsigned wanted = language->can_supply & approach->needed ? approach->needed | approach->wanted
                      : plan->page_counters                   ? SUPPLY_FRAMES
                                                              : 0;

    /* A window is for the makers of what a snapshot lists. */
    if (plan->is_steered)
        return language->can_supply & wanted & ~(language->objects ? 0 : SUPPLY_OBJECTS);
    /* What a runtime frees as it shuts down would hide what the program held. */
    if (language->can_supply & wanted && (plan->follows_frees || plan->page_counters))
        wanted |= SUPPLY_SHUTDOWN;
    return language->can_supply & wanted;
}

static void add_instruments(struct plan *plan, const struct wishes *wishes,
                            const struct approach *approach)
{
    for (const struct source *const *source = approach->sources; *source; source++)
        add(plan, wishes, (struct instrument){*source, .measures = true});
    if (wishes->pages)
        add(plan, wishes, (struct instrument){&pages_source, .measures = true});
    for (const struct language *const *language = languages; *language; language++) {
        unsigned supplies = supplies_of(*language, approach, plan);

        if (supplies)
            add(plan, wishes,
                (struct instrument){&(*language)->source, *language, supplies,
                                    supplies & (SUPPLY_OBJECTS | SUPPLY_GC_PAUSES)});
    }
}

struct plan plan_resolve(const struct wishes *wishes)
{
    const struct approach *approach = choose_approach(wishes);
    bool probes_allocators = (approach->needed | approach->wanted) & SUPPLY_OBJECTS;
    bool frees = wishes->frees && approach != &bursts && approach != &no_allocations;
    /* A pick's free does not tell whether another block was made in between. */
    unsigned of_frees = FREE_COUNTERS & ~(probes_allocators ? 0 : HAS(TEMPORARY));
    bool is_exact_at_first = approach == &every_event && wishes->spares_machine && !wishes->exact;
    struct plan plan = {
        .terms = approach->terms,
        .method = is_exact_at_first ? METHOD_BURSTS : approach->method,
        .max_overhead = is_exact_at_first ? BURSTS_OVERHEAD : wishes->max_overhead,
        .exact_overhead = is_exact_at_first ? EXACT_OVERHEAD : 0,
        .sample_bytes = wishes->sample_bytes,
        .block_counters = approach->sources[0] ? ALLOCATION_COUNTERS | (frees ? of_frees : 0) : 0,
        /* The ledger has one peak, which is the blocks' if they are followed. */
        .page_counters = !wishes->pages ? 0
                         : frees        ? HAS(RESIDENT_BYTES)
                                        : PAGE_COUNTERS,
        .follows_frees = frees,
        .is_exact_at_first = is_exact_at_first,
        .counts_requests = probes_allocators && !frees,
        .sees_every_block = approach == &every_event,
        .only_collectors = approach == &collectors,
        .places_probes = approach != &no_allocations,
        .rows_track_residency = approach == &no_allocations,
        .injects_sampler = approach == &sampling && (wishes->inject || wishes->starts_command),
        .is_steered = approach == &windows,
    };

    add_instruments(&plan, wishes, approach);
    return plan;
}

struct plan plan_of_windows(void)
{
    struct wishes wishes = DEFAULT_WISHES;

    wishes.windows = wishes.pages = true;
    return plan_resolve(&wishes);
}

struct plan plan_in_bursts(const struct plan *plan)
{
    struct plan rest = *plan;

    rest.instruments[ORIGIN_REGIONS] = (struct instrument){0};
    rest.block_counters = ALLOCATION_COUNTERS;
    rest.follows_frees = rest.is_exact_at_first = rest.sees_every_block = false;
    rest.exact_overhead = 0;
    rest.counts_requests = true;
    return rest;
}
