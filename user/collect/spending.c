#include "collect/spending.h"

#include <math.h>

#define UNTIMED_NS 60  /* our own code before and after the timed part of a handler */
#define TRIAL_WEIGHT 2 /* in echoes */

/* Fitted to a tight loop, which hardly slows, and to redis, sqlite3 and CPython. */
static const struct {
    double trial_factor; /* the trial is a tight loop at another time */
    double echo_factor;
    double least_work; /* as a share of the traps' time: less is lost in their noise */
    /* Short stretches between hits lose this share of their time, and long ones so many ns. */
    double slowed_share;
    double slowed_ns;
} guesses[TRAP_GUESSES] = {
    /* A server that is slowed takes its requests in larger batches, which wins some time back. */
    [CHEAP_TRAPS] = {0.6, 0.7, 0.1, 0, 1},
    [LIKELY_TRAPS] = {1.1, 1, 0.1, 0.65, 330},
    [DEAR_TRAPS] = {1.6, 1.04, 0.02, 0.95, 2000},
};

static double handler_ns(const struct cost *cost)
{
    return (double)cost->hits * (double)cost->timed_ns / (double)MAX(cost->timed_hits, 1);
}

static double trap_ns(const struct spending *spending, const struct trial *trial, bool stepped,
                      enum trap_guess guess)
{
    double tried = (stepped ? trial->stepped_ns : trial->emulated_ns) + UNTIMED_NS;

    return (TRIAL_WEIGHT * guesses[guess].trial_factor * tried +
            guesses[guess].echo_factor * (double)spending->echo_ns[stepped]) /
           (TRIAL_WEIGHT + (double)spending->echoes[stepped]);
}

static double traps_ns(const struct spending *spending, const struct trial *trial,
                       enum trap_guess guess)
{
    const struct cost *cost = &spending->cost;

    return (double)(cost->hits - cost->stepped_hits) * trap_ns(spending, trial, false, guess) +
           (double)cost->stepped_hits * trap_ns(spending, trial, true, guess);
}

double probe_cost_ns(const struct cost *cost, const struct trial *trial)
{
    return handler_ns(cost) + traps_ns(&(struct spending){.cost = *cost}, trial, LIKELY_TRAPS);
}

static double work_ns(const struct spending *spending, const struct trial *trial,
                      enum trap_guess guess)
{
    double stretches =
        (double)spending->cost.hits - (double)(spending->echoes[0] + spending->echoes[1]);
    double traps = traps_ns(spending, trial, guess);
    double rest = (double)spending->cpu_ns - handler_ns(&spending->cost) - traps;
    double own = hypot(MAX(rest, 0), guesses[guess].least_work * traps);
    double if_short = guesses[guess].slowed_share * own;
    double if_long = guesses[guess].slowed_ns * stretches;

    return stretches > 0 ? own - if_short * if_long / (if_short + if_long) : own;
}

struct split split_spending(const struct spending *spending, const struct trial *trial)
{
    struct split split = {.had_breaks = spending->breaks, .cpu_ns = (double)spending->cpu_ns};

    for (int guess = 0; guess < TRAP_GUESSES; guess++)
        split.work_ns[guess] = work_ns(spending, trial, guess);
    split.cost_ns = MAX(split.cpu_ns - split.work_ns[LIKELY_TRAPS], 0);
    return split;
}
