#include "budget/schedule.h"

#include <math.h>

#define SMOOTHING 32
#define MOST_IDLE_SHARE 0.9 /* or looking at an idle target would keep us busy */
#define MEMORY_NS 3e9

/* Many short bursts give good shares soon; later, fewer do. */
#define FIRST_PERIOD_NS 20e6
#define LAST_PERIOD_NS 100e6
#define ENOUGH_BURSTS 2000
/*
 * Ticks are spread unevenly over a request, so where there are any, a burst should span a whole
 * one. It takes a longer burst if probes cost many times the work.
 */
#define LEAST_TICKS_PER_NS 500e-9
#define TICKING_PERIOD_NS 150e6
#define TICKING_RAMP 3
#define DENSE_COST 6
#define DENSE_PERIOD_NS 1e9

#define MOST_LOAD 0.4
#define LEAST_REGULAR_SHARE 0.6
#define LEAST_WORK_SHARE 0.5
#define LEAST_PERIODS 8
#define LEAST_TIME_NS 400e6
/* Probes make work this much slower at most; an ordinary burst spans many shorter periods. */
#define MOST_SLOWDOWN 80
#define SPANNED_PERIODS 4 /* by an ordinary burst, for whole periods to be given up again */

/* Exponential with mean 1; each run of STRATA has one from every part of the range. */
static double draw(struct schedule *schedule)
{
    if (schedule->strata_left == 0)
        for (; schedule->strata_left < STRATA; schedule->strata_left++)
            schedule->strata[schedule->strata_left] = schedule->strata_left;
    int *drawn = &schedule->strata[g_rand_int_range(schedule->random, 0, schedule->strata_left)];
    int stratum = *drawn;

    *drawn = schedule->strata[--schedule->strata_left];
    return -log1p(-(stratum + g_rand_double(schedule->random)) / STRATA);
}

static double whole_period(const struct schedule *schedule, double burst_cost)
{
    double length = schedule->regular / MAX(schedule->regular_count, 1);
    /* A burst of either kind would be overrated among those of the other. */
    double least_share = LEAST_REGULAR_SHARE / (schedule->whole_period ? 2 : 1);

    if (schedule->has_dear_periods || schedule->load > MOST_LOAD ||
        schedule->others_cpu > schedule->cpu / 20 || schedule->regular_count < LEAST_PERIODS ||
        schedule->time < LEAST_TIME_NS || schedule->regular < least_share * schedule->periods ||
        MOST_SLOWDOWN * length * (schedule->whole_period ? SPANNED_PERIODS : 1) < burst_cost)
        return 0;
    return schedule->whole_period ? schedule->whole_period : length;
}

double schedule_next_look(struct schedule *schedule, double mean_pause, double burst_cost)
{
    bool wants_sleep = (schedule->whole_period = whole_period(schedule, burst_cost)) != 0;
    /* Looks alone would take many pauses to learn that a target mostly sleeps. */
    double measured = schedule->time < LEAST_TIME_NS ? 0 : 1 - schedule->load;
    double idle_share = MIN(MAX(schedule->idle_share, measured), MOST_IDLE_SHARE);

    schedule->mean_gap = mean_pause * (1 - (wants_sleep ? schedule->load : idle_share));
    /* Whole periods are few, and alike whenever they are taken. */
    return schedule->mean_gap *
           (wants_sleep ? g_rand_double_range(schedule->random, 0.5, 1.5) : draw(schedule));
}

double schedule_steady_work(const struct schedule *schedule, uint32_t image,
                            const struct cpu_usage *usage, double work)
{
    if (!schedule->whole_period || image != schedule->image || !usage->regular_ns)
        return work;
    return schedule->whole_period * (double)usage->period_ns * (double)usage->regular_count /
           (double)usage->regular_ns;
}

double schedule_note_look(struct schedule *schedule, bool is_running)
{
    schedule->idle_share += (!is_running - schedule->idle_share) / SMOOTHING;
    return schedule->mean_gap;
}

void schedule_note_usage(struct schedule *schedule, uint32_t image, const struct cpu_usage *usage,
                         double work)
{
    if (image != schedule->image && (double)usage->cpu_ns <= schedule->cpu) {
        schedule->others_cpu += (double)usage->cpu_ns;
        return;
    }
    if (image != schedule->image) {
        schedule->others_cpu += schedule->cpu;
        schedule->cpu = schedule->periods = schedule->regular = schedule->regular_count =
            schedule->ticks = 0;
        schedule->image = image;
    }
    schedule->cpu += (double)usage->cpu_ns;
    schedule->ticks += (double)usage->ticks;

    double work_share = work / MAX((double)usage->cpu_ns, 1);

    /* Periods that probes have slowed much say little about the length of the others. */
    if (work_share < LEAST_WORK_SHARE)
        return;
    schedule->periods += work_share * (double)usage->period_ns;
    schedule->regular += work_share * (double)usage->regular_ns;
    schedule->regular_count += (double)usage->regular_count;
}

void schedule_note_burst(struct schedule *schedule, double work, double cost)
{
    schedule->burst_work += work;
    schedule->burst_cost += cost;
}

void schedule_close_round(struct schedule *schedule, double now)
{
    double elapsed = schedule->closed_at ? now - schedule->closed_at : 0;
    double *sums[] = {&schedule->time,    &schedule->cpu,        &schedule->others_cpu,
                      &schedule->periods, &schedule->regular,    &schedule->regular_count,
                      &schedule->ticks,   &schedule->burst_work, &schedule->burst_cost};

    schedule->closed_at = now;
    schedule->time += elapsed;
    schedule->load = schedule->cpu / MAX(schedule->time, 1);

    double kept = MEMORY_NS / MAX(schedule->time, MEMORY_NS);

    for (size_t i = 0; i < G_N_ELEMENTS(sums); i++)
        *sums[i] *= kept;
}

double schedule_period(const struct schedule *schedule, double age)
{
    bool is_dense = schedule->burst_cost > DENSE_COST * schedule->burst_work;

    if (schedule->ticks > LEAST_TICKS_PER_NS * schedule->cpu)
        return CLAMP(age / TICKING_RAMP, FIRST_PERIOD_NS,
                     is_dense ? DENSE_PERIOD_NS : TICKING_PERIOD_NS);
    return CLAMP(age / ENOUGH_BURSTS, FIRST_PERIOD_NS, LAST_PERIOD_NS);
}
