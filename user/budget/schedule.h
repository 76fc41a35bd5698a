/*
 * When bursts begin. We look at the targets at random times, and begin one if a thread is running:
 * so bursts are spread evenly over CPU time, however the target sleeps. A process that repeats one
 * short piece of work between long sleeps gets whole busy periods instead. Times are in ns.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "budget/cpu_usage.h"

#define STRATA 8

/* All but `random` start as zeros. */
struct schedule {
    GRand *random;
    double mean_gap;     /* of the look that is due */
    double whole_period; /* a busy period's CPU time, if that look is for a sleep; or 0 */
    double idle_share;   /* of recent looks */
    int strata[STRATA];
    int strata_left;

    /* Sums over the last seconds. */
    uint32_t image; /* the busiest */
    double time, cpu, others_cpu, periods, regular, regular_count, ticks;
    double burst_work, burst_cost;
    double load; /* cpu over time */
    double closed_at;
    bool has_dear_periods;
};

/* The time until the next look, for a burst after `mean_pause` on average. */
double schedule_next_look(struct schedule *schedule, double mean_pause, double burst_cost);
/* `work` as if each period took `whole_period`, so that a changing clock speed is no error. */
double schedule_steady_work(const struct schedule *schedule, uint32_t image,
                            const struct cpu_usage *usage, double work);
/* Returns the time that this look stands for. */
double schedule_note_look(struct schedule *schedule, bool is_running);

/* What an image did outside bursts, gathered until schedule_close_round(). `work` was its own. */
void schedule_note_usage(struct schedule *schedule, uint32_t image, const struct cpu_usage *usage,
                         double work);
void schedule_note_burst(struct schedule *schedule, double work, double cost);
void schedule_close_round(struct schedule *schedule, double now);
/* The time from one burst to the next, if the budget allows, once they have gone on for `age`. */
double schedule_period(const struct schedule *schedule, double age);
