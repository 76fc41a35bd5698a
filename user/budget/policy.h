/*
 * When the probes are attached under --max-overhead: always, while the credit lasts, or in bursts.
 *
 * The policy is a pure state machine. It is given an occasion and a reading, and returns actions,
 * which throttle.c carries out. It touches no kernel and no clock. Times are in ns.
 */
#pragma once

#include "budget/extrapolation.h"
#include "budget/occasion.h"
#include "probe/switching.h"

enum action_kind {
    ATTACH_ALL, /* at no charge to the budget */
    ATTACH_COLD,
    ATTACH_HOT,
    DETACH_COLD,
    DETACH_HOT,
    NOTE_PAUSE,
    YIELD, /* for `value` ns */
    SET_ALLOWANCE,
    COUNT, /* this and the next two also bring the meters up to date */
    STOP_COUNTING,
    BEGIN_BURST, /* `value` is as for meters_begin_burst() */
    RESET_TOUCHED_ROWS,
    WARN_OF_SLOW_DETACH, /* `value` is the share of its time that the target loses meanwhile */

    /* Each of these fills in a field of the next reading. */
    LOOK,           /* `value` is an enum look */
    LOOK_FOR_SLEEP, /* `value` is the image that counts as busy also while it is held up */
    TAKE_WHOLE_PERIOD,
    TAKE_SITE_COSTS, /* `value` is an enum site_group */
    DRAIN_METERS,
};

struct action {
    enum action_kind kind;
    double value;
};

#define MOST_ACTIONS 8

struct decision {
    struct action actions[MOST_ACTIONS]; /* in order */
    int count;
    const struct hot_sites *sites; /* for attaching */
    bool wants_results;            /* step again at once, with ON_RESULTS */
    enum rows_to_read rows;        /* if any: scale them, then step with ON_ROWS_READ */
};

struct image_meter {
    uint32_t image;
    bool is_removed; /* from the table of processes */
    struct meter meter;
};

struct meter_reading {
    double now;
    double own_cpu;
    double allowance;
    double burst_cpu;
    bool links_are_closed;

    /* Since the reading before. */
    double switching_cost;
    double patching[SITE_GROUPS]; /* our CPU time for ATTACH_COLD and ATTACH_HOT */

    /* Each is as the last action of its kind left it. */
    guint slow_links;            /* DETACH_HOT */
    bool is_busy;                /* LOOK, LOOK_FOR_SLEEP */
    bool period_has_ended;       /* TAKE_WHOLE_PERIOD */
    __u64 site_cost[SITE_SLOTS]; /* TAKE_SITE_COSTS */
    GArray *meters;              /* DRAIN_METERS: struct image_meter */
};

/*
 * The policy tells `estimator` what each burst stands for. Overheads are in percent. Unless it is
 * 0, `exact_overhead` is the budget until the first pause, and a short spike may go beyond it.
 */
struct policy *policy_new(double max_overhead, double exact_overhead, const struct trial *trial,
                          struct extrapolation *estimator, guint32 seed, double now);
void policy_free(struct policy *policy);

struct decision policy_step(struct policy *policy, enum occasion occasion,
                            const struct meter_reading *reading);
/* When ON_WAKE is due, with so much of the allowance left; or INFINITY. */
double policy_deadline(const struct policy *policy, double allowance);

/* Whether sites are attached that only a step would detach in time to keep the budget. */
bool policy_needs_steps(const struct policy *policy);
bool policy_is_in_burst(const struct policy *policy);
/* Until the first pause, counts are exact. */
bool policy_has_paused(const struct policy *policy);
struct payer policy_payer(const struct policy *policy);
/* The share of a core that polls may take. */
double policy_poll_share(const struct policy *policy);
