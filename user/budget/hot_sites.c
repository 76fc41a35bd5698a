#include "budget/hot_sites.h"

/* Of those made hot at one time. A few tell the cost of a trap, and timing one doubles its cost. */
#define TIMED_SITES 2
#define FIRST_REVIEW 4
#define MILD_EXCESS 4 /* times what is allowed, which is still within the whole budget */

static double cold_cost(const struct hot_sites *sites, const __u64 cost_ns[SITE_SLOTS])
{
    double cost = 0;

    for (int i = 0; i < SITE_SLOTS; i++)
        cost += sites->is_hot[i] ? 0 : (double)cost_ns[i];
    return cost;
}

bool renewal_is_due(struct renewal *renewal, const struct hot_sites *sites,
                    const __u64 cost_ns[SITE_SLOTS], double allowed_ns)
{
    double cost = cold_cost(sites, cost_ns);

    renewal->excess_ns = MAX(renewal->excess_ns + cost - allowed_ns, 0);
    return cost > MILD_EXCESS * allowed_ns || renewal->excess_ns >= renewal->cost_ns;
}

bool hot_sites_promote(struct hot_sites *sites, const __u64 cost_ns[SITE_SLOTS], double allowed_ns)
{
    double left = cold_cost(sites, cost_ns);
    int promoted = 0;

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

static bool demote(struct hot_sites *sites, const double cost_ns[SITE_SLOTS], double allowed_ns)
{
    for (bool any = false;; any = true) {
        int cheapest = -1;

        for (int i = 0; i < SITE_SLOTS; i++)
            if (sites->is_hot[i] && (cheapest < 0 || cost_ns[i] < cost_ns[cheapest]))
                cheapest = i;
        if (cheapest < 0 || (allowed_ns -= cost_ns[cheapest]) < 0)
            return any;
        sites->is_hot[cheapest] = sites->is_timed[cheapest] = false;
    }
}

void review_add_burst(struct site_review *review, const __u64 cost_ns[SITE_SLOTS], double weight)
{
    for (int i = 0; i < SITE_SLOTS; i++)
        review->hot_ns[i] += weight * (double)cost_ns[i];
    review->bursts++;
}

bool review_demote(struct site_review *review, struct hot_sites *sites, double now, double share)
{
    if (review->bursts < MAX(review->bursts_before, FIRST_REVIEW))
        return false;
    bool any = demote(sites, review->hot_ns, share * (now - review->began) - review->cold_ns);

    *review = (struct site_review){now, .bursts_before = review->bursts_before + review->bursts};
    return any;
}
