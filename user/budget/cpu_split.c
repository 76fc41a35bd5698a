#include "budget/cpu_split.h"

#include <math.h>

#define UNTIMED_NS 60  /* our own code before and after the timed part of a handler */
#define TRIAL_WEIGHT 2 /* the trial counts as this many timed traps */

/* Fitted to a tight loop, which hardly slows, and to redis, sqlite3 and CPython. */
static const struct {
    double trial_factor; /* the trial is a tight loop at another time */
    double timed_factor;
    double least_work; /* as a share of trap time; less work than this is below the noise */
    /* Short stretches between hits lose slowed_share of their time; long ones lose slowed_ns. */
    double slowed_share;
    double slowed_ns;
} guesses[TRAP_GUESSES] = {
    /* A slowed server handles requests in larger batches, which recovers some of the time. */
    [CHEAP_TRAPS] = {0.6, 0.7, 0.1, 0, 1},
    [LIKELY_TRAPS] = {1.1, 1, 0.1, 0.65, 220},
    [COSTLY_TRAPS] = {1.6, 1.04, 0.02, 0.95, 2000},
};

static double handler_ns(const struct cost *cost)
{
    return (double)cost->hits * (double)cost->timed_ns / (double)MAX(cost->timed_hits, 1);
}

static double trap_ns(const struct cpu_usage *usage, const struct trial *trial, bool stepped,
                      enum trap_guess guess)
{
    double tried = (stepped ? trial->stepped_ns : trial->emulated_ns) + UNTIMED_NS;

    return (TRIAL_WEIGHT * guesses[guess].trial_factor * tried +
            guesses[guess].timed_factor * (double)usage->trap_time_ns[stepped]) /
           (TRIAL_WEIGHT + (double)usage->timed_traps[stepped]);
}

static double traps_ns(const struct cpu_usage *usage, const struct trial *trial,
                       enum trap_guess guess)
{
    const struct cost *cost = &usage->cost;

    return (double)(cost->hits - cost->stepped_hits) * trap_ns(usage, trial, false, guess) +
           (double)cost->stepped_hits * trap_ns(usage, trial, true, guess);
}

double probe_cost_ns(const struct cost *cost, const struct trial *trial)
{
    return handler_ns(cost) + traps_ns(&(struct cpu_usage){.cost = *cost}, trial, LIKELY_TRAPS);
}

static double work_ns(const struct cpu_usage *usage, const struct trial *trial,
                      enum trap_guess guess)
{
    double stretches =
        (double)usage->cost.hits - (double)(usage->timed_traps[0] + usage->timed_traps[1]);
    double traps = traps_ns(usage, trial, guess);
    double rest = (double)usage->cpu_ns - handler_ns(&usage->cost) - traps;
    double own = hypot(MAX(rest, 0), guesses[guess].least_work * traps);
    double if_short = guesses[guess].slowed_share * own;
    double if_long = guesses[guess].slowed_ns * stretches;

    return stretches > 0 ? own - if_short * if_long / (if_short + if_long) : own;
}

struct split split_usage(const struct cpu_usage *usage, const struct trial *trial)
{
    struct split split = {.cpu_ns = (double)usage->cpu_ns,
                          .ticks = (double)usage->ticks,
                          .other_ticks = (double)usage->other_ticks};

    for (int guess = 0; guess < TRAP_GUESSES; guess++)
        split.work_ns[guess] = work_ns(usage, trial, guess);
    split.cost_ns = MAX(split.cpu_ns - split.work_ns[LIKELY_TRAPS], 0);
    return split;
}
