/* Which sites cost too much to stay attached between bursts. */
#pragma once

#include "probe/switching.h"

/* Makes the dearest cold sites hot, until the rest cost at most `allowed_ns`. False if none. */
bool hot_sites_promote(struct hot_sites *sites, const __u64 cost_ns[SITE_SLOTS], double allowed_ns);

/* To make one site hot, all the cold ones are detached and attached again. */
struct renewal {
    double cost_ns;   /* of the last one */
    double excess_ns; /* that cold sites have cost since, over what was allowed */
};

/* Adds these costs. A mild excess is borne until it has cost as much as a renewal would. */
bool renewal_is_due(struct renewal *renewal, const struct hot_sites *sites,
                    const __u64 cost_ns[SITE_SLOTS], double allowed_ns);

/* What sites have cost since `began`. */
struct site_review {
    double began;
    double cold_ns;
    double hot_ns[SITE_SLOTS]; /* had they stayed attached */
    guint bursts, bursts_before;
};

void review_add_burst(struct site_review *review, const __u64 cost_ns[SITE_SLOTS], double weight);
/*
 * Cold sites give ticks, and need no switching. So ever more rarely, this makes the cheapest hot
 * sites cold, until the cold ones cost `share` of the time. False if none.
 */
bool review_demote(struct site_review *review, struct hot_sites *sites, double now, double share);
