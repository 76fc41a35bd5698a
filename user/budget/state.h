/* The policy's state, for policy.c, lengths.c and usage.c. Times are in ns. */
#pragma once

#include "budget/budget.h"
#include "budget/hot_sites.h"
#include "budget/policy.h"
#include "budget/schedule.h"

#define LEAST_COST_NS 0.7e6 /* in a shorter burst, warming up outweighs the work */
#define LEAST_PAUSE_NS 4e6
#define LONGEST_BURST_NS 50e6
#define DEMOTED_SHARE 0.1 /* of the budget, for hot sites that become cold again */

enum stage {
    STAGE_NEW,
    STAGE_STOPPED,
    STAGE_CONTINUOUS, /* every event counts, for as long as the credit lasts */
    STAGE_BURST,      /* its events stand for the pause before it */
    STAGE_CLOSING,    /* the target still pays for links that are slow to close */
    STAGE_PAUSE,
};

/* The burst under way, or else the last one. */
struct burst {
    double patching;     /* how long attaching took */
    double allowance;    /* what its hits may cost */
    double length;       /* as planned */
    double whole_period; /* the work of the busy period that the burst is for; or 0 */
    double stands_for;   /* the CPU time that the burst represents, for each thread found */
    enum look look;      /* the one that found those threads */
};

/* Averages over recent bursts, from which lengths.c plans the next. */
struct averages {
    double pause;
    double fixed_cost; /* of attaching and detaching */
    double cost_rate;  /* a burst's cost over its length */
    double own_cost;   /* our CPU time for a burst and its pause */
};

typedef void transition(struct policy *policy, const struct meter_reading *reading);

struct policy {
    struct trial trial;
    double max_overhead;
    struct budget *budget;
    struct extrapolation *estimator;
    struct schedule schedule;

    enum stage stage;
    double created, began, deadline; /* the last two are the stage's */
    guint pauses;
    double quiet_since; /* the last costly burst */
    bool has_warned;
    struct payer payer;

    struct hot_sites sites;
    struct site_review review;
    struct renewal renewal;
    bool is_attached[SITE_GROUPS];
    double promoted_at;

    struct burst burst;
    struct averages mean;
    double own_cpu;                    /* at the last burst */
    double switching_cost;             /* since the last pause began */
    double counted_cost, counted_work; /* of the meters that were last drained, while counting */
    double trap_share;                 /* of that CPU time, as links began to close */

    /* The step under way. */
    double now;
    enum occasion occasion;
    struct decision decision;
    transition *on_results;
};
