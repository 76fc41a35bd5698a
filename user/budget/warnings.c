#include "budget/warnings.h"

#include <math.h>

#include "profile/advice.h"

#define SLOW_CLOSE_NS 100e6 /* a link, without multi-links */
#define WIDEST_INTERVAL 2

void warn_of_slow_detach(struct quality *quality, guint links, double trap_share,
                         double max_overhead)
{
    double seconds = links * SLOW_CLOSE_NS / 1e9;

    diagnose(quality, DIAG_SLOW_DETACH, 0,
             "without multi-links (Linux 6.10), taking %u probes out takes about %.1f s, in "
             "which the target loses up to %.0f%%; so the budget of %g%% holds only on "
             "average, with one burst in about %.0f s",
             links, seconds, 100 * trap_share, max_overhead,
             ceil(seconds * trap_share * 100 / max_overhead));
}

static bool is_wide(struct interval interval)
{
    return interval.high / WIDEST_INTERVAL > interval.low;
}

void warn_of_rough_estimates(struct quality *quality, const struct profile *profile,
                             bool is_too_dense)
{
    g_autofree char *longer = advice_on_bursts(profile, false);
    g_autofree char *otherwise = advice_on_bursts(profile, true);

    if (!quality->has_interval)
        diagnose_with(quality, DIAG_FEW_BURSTS, 0, longer,
                      "too few bursts to say how good the estimates are");
    else if (is_too_dense)
        diagnose_with(
            quality, DIAG_DENSE_EVENTS, 0, otherwise,
            "events come too fast for bursts to time, so totals are rough, and the densest "
            "code may get too small a share");
    else if (is_wide(quality->interval[ALLOCS]) || is_wide(quality->interval[BYTES]))
        diagnose_with(quality, DIAG_FEW_BURSTS, 0, longer,
                      "the bursts differ so much that every figure is rough");
}
