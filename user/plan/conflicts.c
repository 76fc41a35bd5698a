#include "plan/conflicts.h"

#include "profile/advice.h"
#include "profile/limit.h"

#define FOR_EXACT " for an exact profile, which " EXACT_COST

/* The options that stand in the way of an exact profile, or NULL. */
static const char *cheaper_options(const struct wishes *wishes)
{
    return wishes->max_overhead   ? "--max-overhead"
           : wishes->sample_bytes ? (wishes->inject ? "--sample and --inject" : "--sample")
           : wishes->gc_only      ? "--gc-only"
           : wishes->pages        ? "--pages"
                                  : NULL;
}

static bool sees_only_pages(const struct plan *plan)
{
    return plan->page_counters && !plan->block_counters;
}

/* The name of the first thing asked for that needs one of these counters, or NULL. */
static const char *what_needs(const struct plan *plan, const struct demands *demands,
                              unsigned counters)
{
    const struct view *view = demands->view;

    if (view->last_us && !plan->page_counters && counters & HAS(LIVE_BYTES))
        return "--last";
    if (view_has(view, KEY_HOLDER) && counters & HAS(LIVE_BYTES))
        return "--by holder";
    if (counters & HAS(view->metric))
        return counter_name(view_named_metric(view));
    FOR_EACH (const struct limit, limit, demands->limits)
        if (counters & HAS(limit->counter) && limit->millipercent == NO_PERCENTILE)
            return counter_name(limit->counter);
    return NULL;
}

static bool check_counters(const struct plan *plan, const struct wishes *wishes,
                           const struct demands *demands, GError **error)
{
    const char *needy;

    if (wishes->sample_bytes && demands->view->metric == TEMPORARY)
        return fail_usage(error, "temporary needs every allocation; leave out %s" FOR_EXACT,
                          cheaper_options(wishes));
    if (!plan->page_counters && (needy = what_needs(plan, demands, HAS(RESIDENT_BYTES))))
        return fail_usage(error, "%s is measured by --pages; add that", needy);
    if (sees_only_pages(plan) && (needy = what_needs(plan, demands, ~plan->page_counters)))
        return fail_usage(error,
                          "%s needs allocations, and --pages alone sees only pages; add "
                          "--sample 512K%s",
                          needy, demands->names_pids ? " --inject" : "");
    if (!plan->follows_frees &&
        (needy = what_needs(plan, demands, counters_with(NEEDS_FREES) & ~plan->page_counters)))
        return fail_usage(error, "%s needs frees; leave out %s", needy,
                          wishes->max_overhead ? "--max-overhead" FOR_EXACT : "--no-frees");
    return true;
}

bool demands_need_exactness(const struct demands *demands, const struct wishes *wishes)
{
    return demands->names_regions || demands->limits->len ||
           (demands->saves_victims && wishes->frees) ||
           what_needs(&(struct plan){0}, demands, COUNTERS_BEYOND_BURSTS);
}

bool plan_check(const struct plan *plan, const struct wishes *wishes, const struct demands *demands,
                GError **error)
{
    if ((wishes->max_overhead > 0) + (wishes->sample_bytes > 0) + wishes->gc_only > 1)
        return fail_usage(error, "choose one of --max-overhead, --sample and --gc-only");
    if (wishes->exact && cheaper_options(wishes))
        return fail_usage(error, "--exact counts every allocation; leave out either that or %s",
                          cheaper_options(wishes));
    if (wishes->pages && wishes->gc_only)
        return fail_usage(error, "choose one of --pages and --gc-only");
    if (sees_only_pages(plan) && view_has(demands->view, KEY_SIZE))
        return fail_usage(error, "pages have one size; leave size out of --by");
    if (!plan->sees_every_block &&
        (demands->names_regions || (demands->limits->len && !sees_only_pages(plan))))
        return fail_usage(error, "--region and --limit need every event; leave out %s" FOR_EXACT,
                          cheaper_options(wishes));
    if (wishes->sample_bytes && !plan->instruments[ORIGIN_NATIVE].source)
        return fail_usage(error, "--sample needs the native runtime; add it to --runtime");
    if (wishes->inject && (!wishes->sample_bytes || !demands->names_pids))
        return fail_usage(error, "--inject loads the sampler into a running process; use it as in "
                                 "'--sample 512K --inject -p PID'");
    return check_counters(plan, wishes, demands, error);
}
