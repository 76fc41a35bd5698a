#include "collect/fallback.h"

#include "probe/meters.h"
#include "profile/bursts.h"

bool fallback_is_due(const struct parts *parts)
{
    return parts->plan->is_exact_at_first && throttle_has_paused(parts->throttle);
}

static char *find_cause(const struct parts *parts)
{
    struct payer payer = throttle_payer(parts->throttle);
    const struct image *image = processes_find(parts->processes, payer.image);

    if (!payer.image)
        return g_strdup("the probes had to be taken out");
    g_autofree char *name =
        image ? g_strdup_printf("%s (%d)", image->comm, image->pid) : g_strdup("a short process");

    return g_strdup_printf("%s paid about %.0f%% of its CPU time for the probes", name,
                           MIN(100 * payer.share, 99));
}

static void warn_of_fallback(const struct parts *parts)
{
    struct quality *quality = &parts->profile->quality;
    g_autofree char *cause = find_cause(parts);

    diagnose(quality, DIAG_OVER_BUDGET, 0,
             "%s, so the run goes on in bursts: counts are estimates%s%s", cause,
             parts->plan->follows_frees ? ", and what is live is not measured" : "",
             parts->profile->data.calls->len ? "; marked regions are left out" : "");
    quality_say(quality, SAY_URGENT);
}

void fallback_begin(struct parts *parts)
{
    warn_of_fallback(parts);
    parts->plan_in_bursts = plan_in_bursts(parts->plan);
    parts->plan = &parts->plan_in_bursts;
    meters_end_exact_phase(parts->kernel);
    sources_follow_plan(parts->sources, parts->plan);
    profile_turn_to_bursts(parts->profile);
}
