#include "budget/throttle.h"

#include <math.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "budget/policy.h"
#include "budget/warnings.h"
#include "clock.h"
#include "probe/meters.h"

#define SLICE_NS 200000

struct throttle {
    struct throttle_setup run;
    struct policy *policy; /* NULL without a budget, as is the estimator */
    struct extrapolation *estimator;
    struct meter_reading reading; /* the next, which actions fill in */
};

static void attach_and_time(struct throttle *throttle, enum site_group group,
                            const struct hot_sites *sites)
{
    double before = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    attachments_switch(throttle->run.attachments, group, true, sites);
    throttle->reading.patching[group] += clock_ns(CLOCK_THREAD_CPUTIME_ID) - before;
}

static bool is_awake(const struct throttle_setup *run, uint32_t id)
{
    const struct image *image = processes_find(run->processes, id);

    return meters_find_running(run->kernel, LOOKS) > 0 ||
           (image && meters_is_held_up(run->kernel, image->pid));
}

static void add_meter(void *data, const void *key, const void *meter)
{
    struct throttle *throttle = data;
    uint32_t image = *(const uint32_t *)key;
    struct image_meter entry = {image, processes_has_removed(throttle->run.processes, image),
                                *(const struct meter *)meter};

    g_array_append_val(throttle->reading.meters, entry);
}

static void carry_out(struct throttle *throttle, struct action action,
                      const struct hot_sites *sites)
{
    const struct throttle_setup *run = &throttle->run;
    struct meter_reading *reading = &throttle->reading;

    switch (action.kind) {
    case ATTACH_ALL:
        attachments_switch(run->attachments, COLD_SITES, true, sites);
        attachments_switch(run->attachments, HOT_SITES, true, sites);
        break;
    case ATTACH_COLD:
    case ATTACH_HOT:
        attach_and_time(throttle, action.kind == ATTACH_HOT ? HOT_SITES : COLD_SITES, sites);
        break;
    case DETACH_COLD:
        attachments_switch(run->attachments, COLD_SITES, false, sites);
        break;
    case DETACH_HOT:
        reading->slow_links = attachments_switch(run->attachments, HOT_SITES, false, sites);
        break;
    case NOTE_PAUSE:
        meters_note_pause(run->kernel);
        break;
    case YIELD:
        g_usleep((gulong)(action.value / 1000));
        break;
    case SET_ALLOWANCE:
        meters_set_allowance(run->kernel, action.value);
        break;
    case COUNT:
    case STOP_COUNTING:
        meters_switch(run->kernel, action.kind == COUNT);
        break;
    case BEGIN_BURST:
        meters_begin_burst(run->kernel, action.value);
        break;
    case RESET_TOUCHED_ROWS:
        ledger_reset_touched(run->ledger);
        break;
    case WARN_OF_SLOW_DETACH:
        warn_of_slow_detach(run->quality, reading->slow_links, action.value, run->max_overhead);
        break;
    case LOOK:
        reading->is_busy = meters_find_running(run->kernel, (enum look)action.value) > 0;
        break;
    case LOOK_FOR_SLEEP:
        reading->is_busy = is_awake(run, (uint32_t)action.value);
        break;
    case TAKE_WHOLE_PERIOD:
        reading->period_has_ended = meters_take_whole_period(run->kernel);
        break;
    case TAKE_SITE_COSTS:
        meters_take_site_costs(run->kernel, (enum site_group)action.value, reading->site_cost);
        break;
    case DRAIN_METERS:
        g_array_set_size(reading->meters, 0);
        meters_drain(run->kernel, add_meter, throttle);
        break;
    }
}

static void read_meters(struct kernel *kernel, struct meter_reading *reading)
{
    reading->own_cpu = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    reading->now = clock_ns(CLOCK_MONOTONIC);
    reading->allowance = meters_allowance(kernel);
    reading->burst_cpu = meters_burst_cpu(kernel);
    reading->switching_cost = meters_take_switching_cost(kernel);
    reading->links_are_closed = links_are_closed();
}

static enum rows_to_read drive(struct throttle *throttle, enum occasion occasion)
{
    struct meter_reading *reading = &throttle->reading;

    for (;; occasion = ON_RESULTS) {
        read_meters(throttle->run.kernel, reading);

        struct decision decision = policy_step(throttle->policy, occasion, reading);

        memset(reading->patching, 0, sizeof(reading->patching));
        for (int i = 0; i < decision.count; i++)
            carry_out(throttle, decision.actions[i], decision.sites);
        if (!decision.wants_results)
            return decision.rows;
    }
}

struct throttle *throttle_new(const struct throttle_setup *setup, GError **error)
{
    struct throttle *throttle = NEW(struct throttle, .run = *setup);
    const double trap_ns[] = {
        probe_cost_ns(&(struct cost){.hits = 1}, &setup->trial),
        probe_cost_ns(&(struct cost){.hits = 1, .stepped_hits = 1}, &setup->trial)};

    if (!setup->max_overhead)
        return throttle;
    throttle->reading.meters = ARRAY_OF(struct image_meter);
    throttle->estimator = extrapolation_new();
    throttle->policy = policy_new(setup->max_overhead, setup->exact_overhead, &setup->trial,
                                  throttle->estimator, g_random_int(), clock_ns(CLOCK_MONOTONIC));
    if (!meters_start(setup->kernel, trap_ns, error)) {
        throttle_free(throttle);
        return NULL;
    }
    /* Running targets wait for throttle_start(): until then nobody would watch the cost. */
    if (setup->is_command)
        drive(throttle, ON_START);
    return throttle;
}

void throttle_free(struct throttle *throttle)
{
    if (throttle && throttle->policy) {
        policy_free(throttle->policy);
        extrapolation_free(throttle->estimator);
        g_array_unref(throttle->reading.meters);
    }
    g_free(throttle);
}

/* On a busy machine a short slice gets us a CPU sooner, and no more of it (Linux 6.12). */
static void ask_for_punctuality(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes;

    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) == 0 &&
        attributes.policy == SCHED_OTHER) {
        attributes.runtime = SLICE_NS;
        syscall(SYS_sched_setattr, 0, &attributes, 0);
    }
    /* Or the kernel would wake us together with a target whose timer is near ours. */
    prctl(PR_SET_TIMERSLACK, 1);
}

void throttle_start(struct throttle *throttle)
{
    if (!throttle->policy)
        return;
    ask_for_punctuality();
    if (!throttle->run.is_command)
        drive(throttle, ON_START);
}

gint64 throttle_deadline(const struct throttle *throttle)
{
    if (!throttle->policy)
        return G_MAXINT64;
    /* The event that tells of a spent allowance may have been drained already. */
    double deadline = policy_deadline(throttle->policy, meters_allowance(throttle->run.kernel));

    return isinf(deadline) ? G_MAXINT64 : (gint64)ceil(deadline / 1000);
}

enum rows_to_read throttle_step(struct throttle *throttle, enum occasion occasion)
{
    if (!throttle->policy || (occasion == ON_WAKE && (double)clock_ns(CLOCK_MONOTONIC) / 1000 <
                                                         (double)throttle_deadline(throttle)))
        return READ_NO_ROWS;
    return drive(throttle, occasion);
}

void throttle_rows_were_read(struct throttle *throttle)
{
    drive(throttle, ON_ROWS_READ);
}

void throttle_watch(struct throttle *throttle)
{
    if (throttle_deadline(throttle) == 0)
        drive(throttle, ON_WATCH);
}

bool throttle_needs_steps(const struct throttle *throttle)
{
    return throttle->policy && policy_needs_steps(throttle->policy);
}

bool throttle_is_in_burst(const struct throttle *throttle)
{
    return throttle->policy && policy_is_in_burst(throttle->policy);
}

bool throttle_has_paused(const struct throttle *throttle)
{
    return throttle->policy && policy_has_paused(throttle->policy);
}

struct payer throttle_payer(const struct throttle *throttle)
{
    return policy_payer(throttle->policy);
}

double throttle_poll_share(const struct throttle *throttle)
{
    return throttle->policy ? policy_poll_share(throttle->policy) : 1;
}

void throttle_scale_row(struct throttle *throttle, uint32_t image, uint64_t row,
                        struct counters *counters)
{
    if (!throttle->estimator)
        return;
    struct counters estimate = *counters;

    /* The estimator needs the exact counts too, but none that only an exact run has. */
    counters_drop(&estimate, COUNTERS_BEYOND_BURSTS);
    extrapolate_row(throttle->estimator, image, row, &estimate);
    if (throttle_has_paused(throttle))
        *counters = estimate;
}

void throttle_scale_lost(const struct throttle *throttle, struct counters *counters)
{
    if (throttle->estimator)
        extrapolate_lost(throttle->estimator, counters);
}

void throttle_conclude_image(struct throttle *throttle, uint32_t image)
{
    if (throttle->estimator)
        extrapolation_conclude(throttle->estimator, image);
}

static bool has_removed(const void *processes, uint32_t image)
{
    return processes_has_removed(processes, image);
}

void throttle_release_images(struct throttle *throttle)
{
    if (throttle->estimator)
        extrapolation_forget(throttle->estimator, has_removed, throttle->run.processes);
}

void throttle_assess(const struct throttle *throttle, const struct profile *profile)
{
    if (!throttle_has_paused(throttle))
        return;
    extrapolation_intervals(throttle->estimator, profile_totals(profile), throttle->run.quality);
    warn_of_rough_estimates(throttle->run.quality, profile,
                            extrapolation_is_too_dense(throttle->estimator));
}
