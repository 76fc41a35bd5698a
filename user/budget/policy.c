#include "budget/policy.h"

#include <math.h>
#include <time.h>

#include "budget/budget.h"
#include "budget/extrapolation.h"
#include "budget/hot_sites.h"
#include "budget/schedule.h"
#include "probe/meters.h"
#include "profile/advice.h"

#define LEAST_COST_NS 0.7e6 /* in a shorter burst, warming up outweighs the work */
#define MOST_COST_NS 50e6
#define LEAST_PAUSE_NS 4e6
#define LONGEST_BURST_NS 50e6
#define ALLOWANCE_FACTOR 4  /* a burst is cut short at this many times its planned cost */
#define SLOW_CLOSE_NS 100e6 /* a link, without multi-links */
#define CLOSE_CHECK_NS 20e6
#define SMOOTHING 8
/* After so long with no costly burst, the probes stay attached. Less could be a mere lull. */
#define QUIET_PAUSES 32
#define LONGEST_QUIET_NS 5e9
#define COLD_SHARE 0.2 /* of the budget, for the sites that stay attached */
#define DEMOTED_SHARE 0.1
#define LONGEST_PERIOD_NS 500e6 /* of a burst that waits for a whole busy period */
#define DEAREST_PERIOD_NS 10e9  /* it may cost the budget of this long */
#define SOON_AGAIN 4 /* the look after a missed sleep comes within this part of a pause */
#define LONGEST_OWN_PAUSE_NS 1e9
#define WIDEST_INTERVAL 2
#define POLL_SHARE 0.2 /* of the budget for our own CPU time */

enum stage {
    STAGE_INACTIVE,   /* there is no budget, or the run is over */
    STAGE_CONTINUOUS, /* every event counts, for as long as the credit lasts */
    STAGE_BURST,      /* its events stand for the pause before it */
    STAGE_CLOSING,    /* the target still pays for links that are slow to close */
    STAGE_PAUSE,
};

struct policy {
    struct policy_setup run;
    struct budget *budget;
    struct extrapolation *estimator;
    struct hot_sites sites;
    struct site_review review;
    bool is_attached[SITE_GROUPS];
    enum stage stage;
    enum occasion occasion; /* of the step under way */
    double first_began;
    double promoted_at;
    double began; /* the stage */
    double deadline;
    double mean_pause;
    double fixed_cost;                 /* of recent bursts: what attaching and detaching cost */
    double patching;                   /* how long the last burst took to attach */
    double allowance;                  /* of this burst */
    double cost_rate;                  /* of recent bursts: their cost over their length */
    double counted_cost, counted_work; /* since the meters were last read, while counting */
    double trap_share;                 /* of the CPU time then */
    guint slow_links;                  /* of those that were last detached */
    bool has_warned;
    double quiet_since;
    struct schedule schedule;
    double length;       /* of this burst, as planned */
    double whole_period; /* the work of the busy period that this burst is for; or 0 */
    double stands_for;   /* the CPU time that it represents, for each thread that it found */
    enum look look;
    double own_cpu;  /* ours, at the last burst */
    double own_cost; /* of recent bursts and their pauses */
};

static double clock_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

static double now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

static void enter(struct policy *policy, enum stage stage, double length)
{
    policy->stage = stage;
    policy->began = now_ns();
    policy->deadline = policy->began + length;
}

/* So that our own CPU time stays within a budget of the same size. */
static double least_pause(const struct policy *policy)
{
    return CLAMP(policy->own_cost / budget_burst(policy->budget, 1), LEAST_PAUSE_NS,
                 LONGEST_OWN_PAUSE_NS);
}

/* What a burst's hits may cost: no less than attaching and detaching do. */
static double burst_cost(const struct policy *policy)
{
    double period = schedule_period(&policy->schedule, policy->began - policy->first_began);
    double cost =
        MAX((1 - DEMOTED_SHARE) * budget_burst(policy->budget, MAX(period, least_pause(policy))) -
                policy->fixed_cost,
            policy->fixed_cost);

    return CLAMP(cost, LEAST_COST_NS, MOST_COST_NS);
}

/* Returns how many links close slowly. */
static guint switch_sites(struct policy *policy, enum site_group group, bool attach)
{
    policy->is_attached[group] = attach;
    return attachments_switch(policy->run.attachments, group, attach, &policy->sites);
}

/* Returns the CPU time that it took. */
static double attach_and_charge(struct policy *policy, enum site_group group)
{
    double before = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    switch_sites(policy, group, true);

    double patching = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before;

    /* The target pays as much, in TLB flushes and page faults. */
    budget_charge_all(policy->budget, patching);
    return patching;
}

/* Judges the cold sites by their cost since the last call. */
static bool promote_sites(struct policy *policy, double allowed_ns)
{
    __u64 costs[SITE_SLOTS];

    meters_take_site_costs(policy->run.kernel, COLD_SITES, costs);
    for (int i = 0; i < SITE_SLOTS; i++)
        policy->review.cold_ns += (double)costs[i];
    policy->promoted_at = now_ns();
    return hot_sites_promote(&policy->sites, costs, allowed_ns);
}

static void count_continuously(struct policy *policy)
{
    meters_set_allowance(policy->run.kernel, MAX(budget_credit(policy->budget), LEAST_COST_NS));
    /* Resets the costs, so that only the sites that spend this allowance become hot. */
    promote_sites(policy, INFINITY);
    enter(policy, STAGE_CONTINUOUS, INFINITY);
}

struct policy *policy_new(const struct policy_setup *setup, GError **error)
{
    struct policy *policy = g_new(struct policy, 1);
    const double trap_ns[] = {
        probe_cost_ns(&(struct cost){.hits = 1}, &setup->trial),
        probe_cost_ns(&(struct cost){.hits = 1, .stepped_hits = 1}, &setup->trial)};

    *policy =
        (struct policy){*setup, .first_began = now_ns(), .deadline = INFINITY, .cost_rate = 1};
    if (!setup->max_overhead)
        return policy;
    policy->budget = budget_new(setup->max_overhead, now_ns());
    policy->estimator = extrapolation_new();
    policy->mean_pause =
        MAX(schedule_period(&policy->schedule, 0), LEAST_COST_NS * 100 / setup->max_overhead);
    count_continuously(policy);
    /* Running targets wait for policy_start(): until then nobody would watch the cost. */
    for (int group = 0; setup->is_command && group < SITE_GROUPS; group++)
        switch_sites(policy, group, true);
    if (!meters_start(setup->kernel, trap_ns, error))
        g_clear_pointer(&policy, policy_free);
    return policy;
}

void policy_free(struct policy *policy)
{
    if (policy && policy->budget) {
        budget_free(policy->budget);
        extrapolation_free(policy->estimator);
    }
    g_free(policy);
}

void policy_start(struct policy *policy)
{
    if (policy->stage == STAGE_INACTIVE)
        return;
    schedule_ask_for_punctuality();
    if (policy->run.is_command)
        return;
    switch_sites(policy, COLD_SITES, true);
    switch_sites(policy, HOT_SITES, true);
    meters_switch(policy->run.kernel, true);
}

static void add_to_estimate(struct policy *policy, uint32_t image, const struct cpu_usage *usage,
                            bool counted, struct split split)
{
    bool is_whole = policy->whole_period && image == policy->schedule.image;

    if (!counted)
        split.work_ns[LIKELY_TRAPS] =
            schedule_steady_work(&policy->schedule, image, usage, split.work_ns[LIKELY_TRAPS]);
    extrapolation_add_usage(policy->estimator, image, counted, &split);
    if (!counted || policy->stage != STAGE_BURST)
        return;
    split.is_work_known = is_whole;
    for (int guess = 0; is_whole && guess < TRAP_GUESSES; guess++)
        split.work_ns[guess] = policy->whole_period;
    extrapolation_add_burst(policy->estimator, image, &split,
                            policy->stands_for * (is_whole ? policy->schedule.load
                                                           : usage->found_running[policy->look]));
}

static void read_meter(void *data, const void *key, const void *value)
{
    struct policy *policy = data;
    const struct meter *meter = value;
    uint32_t image = *(const uint32_t *)key;
    double work_between = 0;

    for (int counted = 0; counted < 2; counted++) {
        struct split split = split_usage(&meter->while_enabled[counted], &policy->run.trial);

        /* Closing links trap without running our programs. The hottest may go first or last. */
        if (policy->stage == STAGE_CLOSING && !counted) {
            split.cost_ns = split.cpu_ns * policy->trap_share;
            split.work_ns[LIKELY_TRAPS] = split.cpu_ns - split.cost_ns / 2;
        }
        double work = split.work_ns[LIKELY_TRAPS], cost = split.cost_ns;

        budget_charge(policy->budget, image, work, cost);
        work_between = counted ? work_between : work;
        policy->counted_cost += counted ? cost : 0;
        policy->counted_work += counted ? work : 0;
        /* Before the first pause, uncounted time is that before profiling began. */
        if ((counted || kernel_pauses(policy->run.kernel)) &&
            !processes_has_removed(policy->run.processes, image))
            add_to_estimate(policy, image, &meter->while_enabled[counted], counted, split);
    }
    schedule_note_usage(&policy->schedule, image, &meter->while_enabled[false], work_between);
}

static void read_meters(struct policy *policy)
{
    policy->counted_cost = policy->counted_work = 0;
    meters_drain(policy->run.kernel, read_meter, policy);
    budget_close_round(policy->budget, now_ns());
    schedule_close_round(&policy->schedule, now_ns());
}

static void check_cold_sites(struct policy *policy)
{
    double allowed = COLD_SHARE * budget_burst(policy->budget, now_ns() - policy->promoted_at);

    if (promote_sites(policy, allowed) && policy->is_attached[COLD_SITES])
        attach_and_charge(policy, COLD_SITES);
    meters_set_allowance(policy->run.kernel, burst_cost(policy));
}

static void begin_pause(struct policy *policy)
{
    struct kernel *kernel = policy->run.kernel;
    double now = now_ns(), fixed_cost = policy->patching + meters_take_switching_cost(kernel);
    bool was_dear = policy->stage == STAGE_CLOSING || policy->whole_period;
    double usual_cost = policy->whole_period ? INFINITY : 3 * (burst_cost(policy) + fixed_cost);
    double wanted = budget_pause(policy->budget, now, usual_cost);
    double planned = schedule_period(&policy->schedule, now - policy->first_began);

    /* Or bursts that grow would run up a debt. */
    policy->mean_pause = MAX(policy->mean_pause, planned);

    double smoothing = was_dear ? 1 : MIN(kernel_pauses(kernel) + 1, SMOOTHING);

    /* Smoothed, or a few bursts after long pauses would decide the estimate. */
    policy->mean_pause += (MAX(wanted, least_pause(policy)) - policy->mean_pause) / smoothing;
    policy->fixed_cost += (fixed_cost - policy->fixed_cost) / smoothing;
    meters_set_allowance(kernel, burst_cost(policy));
    budget_begin_cycle(policy->budget, now);
    enter(policy, STAGE_PAUSE,
          schedule_next_look(&policy->schedule, policy->mean_pause, burst_cost(policy)));
}

static void detach_hot_sites(struct policy *policy)
{
    policy->slow_links = switch_sites(policy, HOT_SITES, false);
    meters_note_pause(policy->run.kernel);
    meters_set_allowance(policy->run.kernel, burst_cost(policy));
    /* Other threads close the links, and may need our CPU for it. */
    g_usleep((gulong)(MIN(policy->patching, LEAST_PAUSE_NS) / 1000));
}

static void pause_once_detached(struct policy *policy)
{
    double seconds = policy->slow_links * SLOW_CLOSE_NS / 1e9, budget = policy->run.max_overhead;

    if (!policy->slow_links) {
        begin_pause(policy);
        return;
    }
    policy->trap_share = policy->counted_cost / MAX(policy->counted_cost + policy->counted_work, 1);
    if (!policy->has_warned)
        diagnose(policy->run.quality, DIAG_SLOW_DETACH, 0,
                 "without multi-links (Linux 6.10), taking %u probes out takes about %.1f s, in "
                 "which the target loses up to %.0f%%; so --max-overhead %g holds only on "
                 "average, with one burst in about %.0f s",
                 policy->slow_links, seconds, 100 * policy->trap_share, budget,
                 ceil(seconds * policy->trap_share * 100 / budget));
    policy->has_warned = true;
    enter(policy, STAGE_CLOSING, CLOSE_CHECK_NS);
}

static bool has_been_quiet(const struct policy *policy)
{
    return now_ns() - policy->quiet_since >
           MIN(QUIET_PAUSES * policy->mean_pause, LONGEST_QUIET_NS);
}

static void note_own_cost(struct policy *policy)
{
    double now = clock_ns(CLOCK_PROCESS_CPUTIME_ID), cost = now - policy->own_cpu;

    /* Reading a file's symbols for its first stack says nothing about later bursts. */
    if (policy->own_cpu)
        policy->own_cost +=
            (MIN(cost, 3 * MAX(policy->own_cost, LEAST_COST_NS)) - policy->own_cost) / SMOOTHING;
    policy->own_cpu = now;
}

/* A whole period must begin in a sleep, so for one a target that is only held up is busy too. */
static bool is_busy(struct policy *policy, double whole_period, enum look look)
{
    struct kernel *kernel = policy->run.kernel;

    if (!whole_period)
        return meters_find_running(kernel, look) > 0;
    const struct image *image = processes_find(policy->run.processes, policy->schedule.image);

    return meters_find_running(kernel, LOOKS) > 0 ||
           (image && meters_is_held_up(kernel, image->pid));
}

static void begin_burst(struct policy *policy, double whole_period)
{
    struct kernel *kernel = policy->run.kernel;

    ledger_reset_touched(policy->run.ledger);
    policy->patching = attach_and_charge(policy, HOT_SITES);
    note_own_cost(policy);

    bool is_running = is_busy(policy, whole_period, AFTER_ATTACHING);

    /* The start of this period is lost, and the rest would pass for a sample of all of it. */
    if (whole_period && is_running && !policy->slow_links) {
        detach_hot_sites(policy);
        enter(policy, STAGE_PAUSE, policy->schedule.mean_gap * g_random_double() / SOON_AGAIN);
        return;
    }
    /* Attaching may outlast a short process. If all sleep by now, wait for those of before. */
    policy->look = is_running ? AFTER_ATTACHING : BEFORE_ATTACHING;
    /* If it has woken meanwhile, the start of this period is lost. */
    policy->whole_period = is_running ? 0 : whole_period;
    policy->allowance = policy->whole_period ? budget_burst(policy->budget, DEAREST_PERIOD_NS)
                                             : ALLOWANCE_FACTOR * burst_cost(policy);
    /* The length is set beforehand: bursts that ended on their cost would favour dense code. */
    policy->length = MIN(burst_cost(policy) / policy->cost_rate, LONGEST_BURST_NS);
    meters_set_allowance(kernel, policy->allowance);
    enter(policy, STAGE_BURST, policy->whole_period ? LONGEST_PERIOD_NS : policy->length);
    meters_begin_burst(kernel, policy->whole_period);
}

/* A burst that began in a sleep and ran by the clock would see only the start of each request. */
static void look_at_targets(struct policy *policy)
{
    double period = policy->schedule.whole_period;
    bool is_running = is_busy(policy, period, BEFORE_ATTACHING);

    policy->stands_for = schedule_note_look(&policy->schedule, is_running);
    if (period ? !is_running : is_running || has_been_quiet(policy))
        begin_burst(policy, period);
    else
        enter(policy, STAGE_PAUSE,
              schedule_next_look(&policy->schedule, policy->mean_pause, burst_cost(policy)));
}

/* Its length is in the targets' CPU time, so it goes on after a sleep. */
static bool prolong_burst(struct policy *policy)
{
    if (policy->occasion != ON_WAKE || policy->whole_period ||
        meters_allowance(policy->run.kernel) <= 0 || now_ns() - policy->began > LONGEST_BURST_NS)
        return false;
    meters_switch(policy->run.kernel, true);

    double left = policy->length - meters_burst_cpu(policy->run.kernel);

    policy->deadline = now_ns() + left;
    return left > policy->length / 4;
}

static bool must_pause(const struct policy *policy)
{
    return policy->occasion == ON_SUSPEND || budget_credit(policy->budget) <= 0;
}

static void review_hot_sites(struct policy *policy)
{
    __u64 costs[SITE_SLOTS];

    meters_take_site_costs(policy->run.kernel, HOT_SITES, costs);
    review_add_burst(&policy->review, costs, policy->stands_for / MAX(policy->counted_work, 1));
    if (!policy->is_attached[HOT_SITES] &&
        review_demote(&policy->review, &policy->sites, now_ns(),
                      DEMOTED_SHARE * budget_burst(policy->budget, 1)))
        attach_and_charge(policy, COLD_SITES);
}

static enum rows_to_read end_burst(struct policy *policy)
{
    struct kernel *kernel = policy->run.kernel;

    meters_switch(kernel, false);

    double length = now_ns() - policy->began, cost = policy->allowance - meters_allowance(kernel);

    if (!policy->whole_period) {
        double busy = CLAMP(meters_burst_cpu(kernel), policy->length / 2, length);

        policy->cost_rate += (cost / busy - policy->cost_rate) / SMOOTHING;
    } else if (!meters_take_whole_period(kernel)) {
        policy->schedule.has_dear_periods |= cost >= policy->allowance;
        policy->stands_for = 0;
    }
    if (cost > budget_burst(policy->budget, length))
        policy->quiet_since = now_ns();
    if (policy->occasion != ON_STOP && (!has_been_quiet(policy) || must_pause(policy)))
        detach_hot_sites(policy);
    read_meters(policy);
    extrapolation_weigh_burst(policy->estimator);
    schedule_note_burst(&policy->schedule, policy->counted_work, policy->counted_cost);
    return READ_TOUCHED_ROWS;
}

static enum rows_to_read check_credit(struct policy *policy)
{
    meters_switch(policy->run.kernel, true);
    read_meters(policy);
    if (!must_pause(policy)) {
        count_continuously(policy);
        return READ_NO_ROWS;
    }
    meters_switch(policy->run.kernel, false);
    policy->quiet_since = policy->review.began = now_ns();
    /* Naming the first stacks may take long, and a cold site may turn hot meanwhile. */
    switch_sites(policy, COLD_SITES, false);
    detach_hot_sites(policy);
    check_cold_sites(policy);
    pause_once_detached(policy);
    /* Read now, what has been counted so far is not scaled up with the first burst. */
    read_meters(policy);
    return READ_ALL_ROWS;
}

static bool allowance_is_spent(const struct policy *policy)
{
    return policy->stage != STAGE_CLOSING && policy->stage != STAGE_INACTIVE &&
           meters_allowance(policy->run.kernel) <= 0;
}

void policy_watch(struct policy *policy)
{
    if (!policy->is_attached[HOT_SITES] && allowance_is_spent(policy))
        check_cold_sites(policy);
}

bool policy_needs_steps(const struct policy *policy)
{
    return policy->stage != STAGE_INACTIVE && policy->is_attached[HOT_SITES];
}

bool policy_is_in_burst(const struct policy *policy)
{
    return policy->stage == STAGE_BURST;
}

bool policy_has_paused(const struct policy *policy)
{
    return policy->budget && kernel_pauses(policy->run.kernel);
}

gint64 policy_deadline(const struct policy *policy)
{
    /* The event that would wake the loop may have been drained already. */
    if (allowance_is_spent(policy))
        return 0;
    return isinf(policy->deadline) ? G_MAXINT64 : (gint64)ceil(policy->deadline / 1000);
}

static void end_step(struct policy *policy)
{
    if (policy->occasion == ON_POLL && policy->stage == STAGE_PAUSE)
        check_cold_sites(policy);
    if (policy->occasion == ON_STOP)
        enter(policy, STAGE_INACTIVE, INFINITY);
}

enum rows_to_read policy_step(struct policy *policy, enum occasion occasion)
{
    enum rows_to_read rows = READ_NO_ROWS;

    if (policy->stage == STAGE_INACTIVE ||
        (occasion == ON_WAKE && now_ns() / 1000 < (double)policy_deadline(policy)))
        return READ_NO_ROWS;
    policy->occasion = occasion;
    if (policy->stage == STAGE_BURST) {
        rows = prolong_burst(policy) ? READ_NO_ROWS : end_burst(policy);
    } else if (policy->stage == STAGE_CONTINUOUS && occasion != ON_STOP) {
        rows = check_credit(policy);
    } else if (occasion == ON_WAKE && policy->stage == STAGE_PAUSE) {
        policy_watch(policy);
        if (now_ns() >= policy->deadline)
            look_at_targets(policy);
    } else if (occasion == ON_WAKE && !links_are_closed()) {
        policy->deadline = now_ns() + CLOSE_CHECK_NS;
    } else {
        meters_switch(policy->run.kernel, false);
        read_meters(policy);
        if (occasion == ON_WAKE)
            begin_pause(policy);
    }
    if (rows == READ_NO_ROWS)
        end_step(policy);
    return rows;
}

void policy_rows_were_read(struct policy *policy)
{
    if (policy->stage != STAGE_BURST) {
        attach_and_charge(policy, COLD_SITES);
    } else {
        extrapolation_end_burst(policy->estimator);
        review_hot_sites(policy);
        if (!policy->is_attached[HOT_SITES]) {
            pause_once_detached(policy);
        } else if (policy->occasion != ON_STOP) {
            meters_note_pause(policy->run.kernel);
            count_continuously(policy);
            meters_switch(policy->run.kernel, true);
        }
    }
    end_step(policy);
}

double policy_poll_share(const struct policy *policy)
{
    return policy->budget && kernel_pauses(policy->run.kernel)
               ? POLL_SHARE * budget_burst(policy->budget, 1)
               : 1;
}

void policy_scale_row(struct policy *policy, uint32_t image, uint64_t row,
                      struct counters *counters)
{
    if (policy->estimator)
        extrapolate_row(policy->estimator, image, row, counters);
}

void policy_scale_lost(const struct policy *policy, struct counters *counters)
{
    if (policy->estimator)
        extrapolate_lost(policy->estimator, counters);
}

void policy_conclude_image(struct policy *policy, uint32_t image)
{
    if (policy->estimator)
        extrapolation_conclude(policy->estimator, image);
}

static bool has_removed(const void *processes, uint32_t image)
{
    return processes_has_removed(processes, image);
}

void policy_release_images(struct policy *policy)
{
    if (policy->estimator)
        extrapolation_forget(policy->estimator, has_removed, policy->run.processes);
}

static bool is_wide(struct interval interval)
{
    return interval.high / WIDEST_INTERVAL > interval.low;
}

void policy_assess(const struct policy *policy, const struct profile *profile)
{
    struct quality *quality = policy->run.quality;

    if (!policy_has_paused(policy))
        return;
    extrapolation_intervals(policy->estimator, profile_totals(profile), quality);

    g_autofree char *longer = advice_on_bursts(profile, false);
    g_autofree char *otherwise = advice_on_bursts(profile, true);

    if (!quality->has_interval)
        diagnose_with(quality, DIAG_FEW_BURSTS, 0, longer,
                      "too few bursts to say how good the estimates are");
    else if (extrapolation_is_too_dense(policy->estimator))
        diagnose_with(
            quality, DIAG_DENSE_EVENTS, 0, otherwise,
            "events come too fast for bursts to time, so totals are rough, and the densest "
            "code may get too small a share");
    else if (is_wide(quality->interval[ALLOCS]) || is_wide(quality->interval[BYTES]))
        diagnose_with(quality, DIAG_FEW_BURSTS, 0, longer,
                      "the bursts differ so much that every figure is rough");
}
