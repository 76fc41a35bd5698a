/*
 * The stages, and the transitions between them. A transition that needs the result of an action
 * ends with then(), which names the transition that gets the next reading.
 */
#include "budget/policy.h"

#include <math.h>

#include "budget/lengths.h"
#include "budget/state.h"
#include "budget/usage.h"

#define CLOSE_CHECK_NS 20e6
/* After so long with no costly burst, the probes stay attached. Less could be a mere lull. */
#define QUIET_PAUSES 32
#define LONGEST_QUIET_NS 5e9
#define SPIKE_NS 250e6          /* enough for an interpreter to start */
#define COLD_SHARE 0.2          /* of the budget, for the sites that stay attached */
#define POLL_SHARE 0.2          /* of the budget for our own CPU time */
#define LONGEST_PERIOD_NS 500e6 /* of a burst that waits for a whole busy period */
#define SOON_AGAIN 4 /* the look after a missed sleep comes within this part of a pause */

struct policy *policy_new(double max_overhead, double exact_overhead, const struct trial *trial,
                          struct extrapolation *estimator, guint32 seed, double now)
{
    struct budget_terms first = exact_overhead ? (struct budget_terms){exact_overhead, SPIKE_NS}
                                               : (struct budget_terms){.percent = max_overhead};
    struct policy *policy = NEW(struct policy, .trial = *trial, .max_overhead = max_overhead,
                                .budget = budget_new(first, now), .estimator = estimator,
                                .schedule.random = g_rand_new_with_seed(seed), .created = now,
                                .began = now, .deadline = INFINITY, .promoted_at = now);

    lengths_init(policy, max_overhead);
    return policy;
}

void policy_free(struct policy *policy)
{
    budget_free(policy->budget);
    g_rand_free(policy->schedule.random);
    g_free(policy);
}

static void order_with(struct policy *policy, enum action_kind kind, double value)
{
    struct decision *decision = &policy->decision;

    g_assert(decision->count < MOST_ACTIONS);
    decision->actions[decision->count++] = (struct action){kind, value};
}

static void order(struct policy *policy, enum action_kind kind)
{
    order_with(policy, kind, 0);
}

static void then(struct policy *policy, transition *on_results)
{
    policy->on_results = on_results;
    policy->decision.wants_results = true;
}

static void enter(struct policy *policy, enum stage stage, double length)
{
    policy->stage = stage;
    policy->began = policy->now;
    policy->deadline = policy->now + length;
}

static bool is_running(const struct policy *policy)
{
    return policy->stage != STAGE_NEW && policy->stage != STAGE_STOPPED;
}

static bool is_spent(const struct policy *policy, double allowance)
{
    return is_running(policy) && policy->stage != STAGE_CLOSING && allowance <= 0;
}

static bool must_pause(const struct policy *policy)
{
    return policy->occasion == ON_SUSPEND || budget_credit(policy->budget) <= 0;
}

static bool has_been_quiet(const struct policy *policy)
{
    return policy->now - policy->quiet_since >
           MIN(QUIET_PAUSES * policy->mean.pause, LONGEST_QUIET_NS);
}

/* ---- Hot and cold sites ---- */

static void attach(struct policy *policy, enum site_group group)
{
    policy->is_attached[group] = true;
    order(policy, group == HOT_SITES ? ATTACH_HOT : ATTACH_COLD);
}

static void detach(struct policy *policy, enum site_group group)
{
    policy->is_attached[group] = false;
    order(policy, group == HOT_SITES ? DETACH_HOT : DETACH_COLD);
}

static void note_pause(struct policy *policy)
{
    policy->pauses++;
    order(policy, NOTE_PAUSE);
}

static void detach_for_pause(struct policy *policy)
{
    detach(policy, HOT_SITES);
    note_pause(policy);
    order_with(policy, SET_ALLOWANCE, lengths_burst_cost(policy));
    /* Other threads close the links, and may need our CPU to do so. */
    order_with(policy, YIELD, MIN(policy->burst.patching, LEAST_PAUSE_NS));
}

static void take_site_costs(struct policy *policy, enum site_group group, transition *on_results)
{
    order_with(policy, TAKE_SITE_COSTS, group);
    then(policy, on_results);
}

static void note_cold_costs(struct policy *policy, const struct meter_reading *reading)
{
    for (int i = 0; i < SITE_SLOTS; i++)
        policy->review.cold_ns += (double)reading->site_cost[i];
    policy->promoted_at = policy->now;
}

static void judge_cold_sites(struct policy *policy, const struct meter_reading *reading)
{
    double allowed = COLD_SHARE * budget_burst(policy->budget, policy->now - policy->promoted_at);

    note_cold_costs(policy, reading);
    if (renewal_is_due(&policy->renewal, &policy->sites, reading->site_cost, allowed) &&
        hot_sites_promote(&policy->sites, reading->site_cost, allowed) &&
        policy->is_attached[COLD_SITES])
        attach(policy, COLD_SITES);
    order_with(policy, SET_ALLOWANCE, lengths_burst_cost(policy));
}

/* What the occasion still asks for, once the stage has dealt with it. */
static void finish(struct policy *policy)
{
    if (policy->occasion == ON_POLL && policy->stage == STAGE_PAUSE)
        take_site_costs(policy, COLD_SITES, judge_cold_sites);
    if (policy->occasion != ON_STOP)
        return;
    /* Nobody watches the cost from now on. */
    for (int group = 0; group < SITE_GROUPS; group++)
        if (policy->is_attached[group])
            detach(policy, group);
    enter(policy, STAGE_STOPPED, INFINITY);
}

/* ---- Pauses ---- */

static void begin_pause(struct policy *policy)
{
    lengths_plan_pause(policy);
    order_with(policy, SET_ALLOWANCE, lengths_burst_cost(policy));
    budget_begin_cycle(policy->budget, policy->now);
    enter(policy, STAGE_PAUSE, lengths_next_look(policy));
}

static void pause_once_detached(struct policy *policy, const struct meter_reading *reading)
{
    if (!reading->slow_links) {
        begin_pause(policy);
        return;
    }
    policy->trap_share = policy->counted_cost / MAX(policy->counted_cost + policy->counted_work, 1);
    if (!policy->has_warned)
        order_with(policy, WARN_OF_SLOW_DETACH, policy->trap_share);
    policy->has_warned = true;
    enter(policy, STAGE_CLOSING, CLOSE_CHECK_NS);
}

static void drain_meters(struct policy *policy, transition *on_results)
{
    order(policy, DRAIN_METERS);
    then(policy, on_results);
}

static void stop_and_drain(struct policy *policy, transition *on_results)
{
    order(policy, STOP_COUNTING);
    drain_meters(policy, on_results);
}

static void account_and_finish(struct policy *policy, const struct meter_reading *reading)
{
    usage_account(policy, reading->meters);
    finish(policy);
}

static void end_closing(struct policy *policy, const struct meter_reading *reading)
{
    usage_account(policy, reading->meters);
    begin_pause(policy);
}

static void check_links(struct policy *policy, const struct meter_reading *reading)
{
    if (reading->links_are_closed)
        stop_and_drain(policy, end_closing);
    else
        policy->deadline = policy->now + CLOSE_CHECK_NS;
}

/* ---- Counting every event ---- */

static void allow_credit(struct policy *policy)
{
    order_with(policy, SET_ALLOWANCE, MAX(budget_credit(policy->budget), LEAST_COST_NS));
}

static void count_continuously(struct policy *policy)
{
    allow_credit(policy);
    /* Resets the costs, so that only the sites that spend this allowance become hot. */
    take_site_costs(policy, COLD_SITES, note_cold_costs);
    enter(policy, STAGE_CONTINUOUS, INFINITY);
}

static void attach_all_and_count(struct policy *policy)
{
    policy->is_attached[COLD_SITES] = policy->is_attached[HOT_SITES] = true;
    order(policy, ATTACH_ALL);
    order(policy, COUNT);
}

static void restart(struct policy *policy, const struct meter_reading *reading)
{
    usage_account(policy, reading->meters);
    /* Calls that began before the stop have ended unseen. Counts stay exact all the same. */
    order(policy, NOTE_PAUSE);
    count_continuously(policy);
    attach_all_and_count(policy);
}

static void start(struct policy *policy)
{
    if (policy->stage == STAGE_STOPPED) {
        stop_and_drain(policy, restart);
    } else if (policy->stage == STAGE_NEW) {
        policy->stage = STAGE_CONTINUOUS;
        allow_credit(policy);
        attach_all_and_count(policy);
    }
}

/* Read now, what has been counted so far is not scaled up with the first burst. */
static void read_exact_rows(struct policy *policy, const struct meter_reading *reading)
{
    usage_account(policy, reading->meters);
    policy->decision.rows = READ_ALL_ROWS;
}

static void begin_first_pause(struct policy *policy, const struct meter_reading *reading)
{
    judge_cold_sites(policy, reading);
    pause_once_detached(policy, reading);
    drain_meters(policy, read_exact_rows);
}

static void judge_credit(struct policy *policy, const struct meter_reading *reading)
{
    usage_account(policy, reading->meters);
    if (!must_pause(policy)) {
        count_continuously(policy);
        return;
    }
    if (!policy->pauses && budget_credit(policy->budget) <= 0)
        policy->payer = usage_find_payer(policy, reading->meters);
    budget_set_terms(policy->budget, (struct budget_terms){.percent = policy->max_overhead});
    order(policy, STOP_COUNTING);
    policy->quiet_since = policy->review.began = policy->now;
    /* Naming the first stacks may take long, and a cold site may turn hot meanwhile. */
    detach(policy, COLD_SITES);
    detach_for_pause(policy);
    take_site_costs(policy, COLD_SITES, begin_first_pause);
}

/* ---- Beginning a burst ---- */

/* A whole period must begin in a sleep, so for one a target that is only held up is busy too. */
static void look(struct policy *policy, enum look which, transition *on_results)
{
    if (policy->schedule.whole_period)
        order_with(policy, LOOK_FOR_SLEEP, policy->schedule.image);
    else
        order_with(policy, LOOK, which);
    then(policy, on_results);
}

static void look_again_soon(struct policy *policy,
                            const struct meter_reading *reading G_GNUC_UNUSED)
{
    const struct schedule *schedule = &policy->schedule;

    enter(policy, STAGE_PAUSE, schedule->mean_gap * g_rand_double(schedule->random) / SOON_AGAIN);
}

static void begin_burst(struct policy *policy, const struct meter_reading *reading)
{
    struct burst *burst = &policy->burst;

    burst->patching = reading->patching[HOT_SITES];
    lengths_note_own_cpu(policy, reading->own_cpu);
    /* The start of this period is lost, and the rest would pass for a sample of all of it. */
    if (policy->schedule.whole_period && reading->is_busy && !reading->slow_links) {
        detach_for_pause(policy);
        then(policy, look_again_soon);
        return;
    }
    /* Attaching may outlast a short process. If all sleep by now, wait for those seen before. */
    burst->look = reading->is_busy ? AFTER_ATTACHING : BEFORE_ATTACHING;
    /* If the target has woken meanwhile, the start of this period is lost. */
    burst->whole_period = reading->is_busy ? 0 : policy->schedule.whole_period;
    lengths_plan_burst(policy);
    order_with(policy, SET_ALLOWANCE, burst->allowance);
    order_with(policy, BEGIN_BURST, burst->whole_period);
    enter(policy, STAGE_BURST, burst->whole_period ? LONGEST_PERIOD_NS : burst->length);
}

/* A burst that began in a sleep and ran by the clock would see only the start of each request. */
static void judge_look(struct policy *policy, const struct meter_reading *reading)
{
    bool is_moment = policy->schedule.whole_period ? !reading->is_busy
                                                   : reading->is_busy || has_been_quiet(policy);

    policy->burst.stands_for = schedule_note_look(&policy->schedule, reading->is_busy);
    if (!is_moment) {
        enter(policy, STAGE_PAUSE, lengths_next_look(policy));
        return;
    }
    order(policy, RESET_TOUCHED_ROWS);
    attach(policy, HOT_SITES);
    look(policy, AFTER_ATTACHING, begin_burst);
}

static void judge_sites_and_look(struct policy *policy, const struct meter_reading *reading)
{
    judge_cold_sites(policy, reading);
    if (policy->now >= policy->deadline)
        look(policy, BEFORE_ATTACHING, judge_look);
}

static void wake_in_pause(struct policy *policy, const struct meter_reading *reading)
{
    if (is_spent(policy, reading->allowance))
        take_site_costs(policy, COLD_SITES, judge_sites_and_look);
    else
        look(policy, BEFORE_ATTACHING, judge_look);
}

/* ---- Ending a burst ---- */

static void leave_burst(struct policy *policy, const struct meter_reading *reading)
{
    if (!policy->is_attached[HOT_SITES]) {
        pause_once_detached(policy, reading);
    } else if (policy->occasion != ON_STOP) {
        note_pause(policy);
        count_continuously(policy);
        order(policy, COUNT);
    }
    finish(policy);
}

static void review_hot_sites(struct policy *policy, const struct meter_reading *reading)
{
    review_add_burst(&policy->review, reading->site_cost,
                     policy->burst.stands_for / MAX(policy->counted_work, 1));
    if (!policy->is_attached[HOT_SITES] &&
        review_demote(&policy->review, &policy->sites, policy->now,
                      DEMOTED_SHARE * budget_burst(policy->budget, 1)))
        attach(policy, COLD_SITES);
    then(policy, leave_burst);
}

static void weigh_burst(struct policy *policy, const struct meter_reading *reading)
{
    usage_account(policy, reading->meters);
    extrapolation_weigh_burst(policy->estimator);
    schedule_note_burst(&policy->schedule, policy->counted_work, policy->counted_cost);
    policy->decision.rows = READ_TOUCHED_ROWS;
}

static void judge_burst(struct policy *policy, const struct meter_reading *reading)
{
    struct burst *burst = &policy->burst;
    double cost = burst->allowance - reading->allowance;

    if (!burst->whole_period) {
        lengths_note_burst(policy, cost, reading->burst_cpu);
    } else if (!reading->period_has_ended) {
        policy->schedule.has_dear_periods |= cost >= burst->allowance;
        burst->stands_for = 0;
    }
    if (cost > budget_burst(policy->budget, policy->now - policy->began))
        policy->quiet_since = policy->now;
    if (policy->occasion != ON_STOP && (!has_been_quiet(policy) || must_pause(policy)))
        detach_for_pause(policy);
    drain_meters(policy, weigh_burst);
}

static void end_burst(struct policy *policy)
{
    order(policy, STOP_COUNTING);
    if (policy->burst.whole_period)
        order(policy, TAKE_WHOLE_PERIOD);
    then(policy, judge_burst);
}

/* A burst's length is in the targets' CPU time, so it goes on after a sleep. */
static void prolong_or_end_burst(struct policy *policy, const struct meter_reading *reading)
{
    double left = policy->burst.length - reading->burst_cpu;

    if (left > policy->burst.length / 4)
        policy->deadline = policy->now + left;
    else
        end_burst(policy);
}

static void step_in_burst(struct policy *policy, const struct meter_reading *reading)
{
    if (policy->occasion != ON_WAKE || policy->burst.whole_period || reading->allowance <= 0 ||
        policy->now - policy->began > LONGEST_BURST_NS) {
        end_burst(policy);
        return;
    }
    order(policy, COUNT);
    then(policy, prolong_or_end_burst);
}

/* ---- Steps ---- */

static void after_rows(struct policy *policy)
{
    if (policy->stage == STAGE_BURST) {
        extrapolation_end_burst(policy->estimator);
        take_site_costs(policy, HOT_SITES, review_hot_sites);
    } else {
        attach(policy, COLD_SITES);
        finish(policy);
    }
}

static void step_stage(struct policy *policy, enum occasion occasion,
                       const struct meter_reading *reading)
{
    policy->occasion = occasion;
    if (policy->stage == STAGE_BURST) {
        step_in_burst(policy, reading);
    } else if (policy->stage == STAGE_CONTINUOUS && occasion != ON_STOP) {
        order(policy, COUNT);
        drain_meters(policy, judge_credit);
    } else if (occasion != ON_WAKE) {
        stop_and_drain(policy, account_and_finish);
    } else if (policy->stage == STAGE_PAUSE) {
        wake_in_pause(policy, reading);
    } else {
        check_links(policy, reading);
    }
}

static void take_in(struct policy *policy, const struct meter_reading *reading)
{
    policy->now = reading->now;
    policy->switching_cost += reading->switching_cost;
    /* The target pays as much as we did, in TLB flushes and page faults. */
    for (int group = 0; group < SITE_GROUPS; group++)
        budget_charge_all(policy->budget, reading->patching[group]);
    /* Detaching takes as long again. */
    if (reading->patching[COLD_SITES] > 0)
        policy->renewal = (struct renewal){.cost_ns = 2 * reading->patching[COLD_SITES]};
}

struct decision policy_step(struct policy *policy, enum occasion occasion,
                            const struct meter_reading *reading)
{
    take_in(policy, reading);
    policy->decision = (struct decision){.sites = &policy->sites};
    switch (occasion) {
    case ON_START:
        start(policy);
        break;
    case ON_WATCH:
        if (!policy->is_attached[HOT_SITES] && is_spent(policy, reading->allowance))
            take_site_costs(policy, COLD_SITES, judge_cold_sites);
        break;
    case ON_RESULTS:
        policy->on_results(policy, reading);
        break;
    case ON_ROWS_READ:
        after_rows(policy);
        break;
    default:
        if (is_running(policy))
            step_stage(policy, occasion, reading);
    }
    return policy->decision;
}

double policy_deadline(const struct policy *policy, double allowance)
{
    return is_spent(policy, allowance) ? 0 : policy->deadline;
}

bool policy_needs_steps(const struct policy *policy)
{
    return policy->is_attached[HOT_SITES];
}

bool policy_is_in_burst(const struct policy *policy)
{
    return policy->stage == STAGE_BURST;
}

bool policy_has_paused(const struct policy *policy)
{
    return policy->pauses > 0;
}

struct payer policy_payer(const struct policy *policy)
{
    return policy->payer;
}

double policy_poll_share(const struct policy *policy)
{
    return policy->pauses ? POLL_SHARE * budget_burst(policy->budget, 1) : 1;
}
