#include "budget/hot_sites.h"

/* Of those made hot at one time. A few tell the cost of a trap, and timing one doubles its cost. */
#define TIMED_SITES 2

bool hot_sites_promote(struct hot_sites *sites, const __u64 cost_ns[SITE_SLOTS], double allowed_ns)
{
    double left = 0;
    int promoted = 0;

    for (int i = 0; i < SITE_SLOTS; i++)
        left += sites->is_hot[i] ? 0 : (double)cost_ns[i];
    while (left > allowed_ns) {
        int dearest = -1;

        for (int i = 0; i < SITE_SLOTS; i++)
            if (!sites->is_hot[i] && (dearest < 0 || cost_ns[i] > cost_ns[dearest]))
                dearest = i;
        left -= (double)cost_ns[dearest];
        sites->is_hot[dearest] = true;
        sites->is_timed[dearest] = promoted++ < TIMED_SITES && cost_ns[dearest] > allowed_ns;
    }
    return promoted > 0;
}
