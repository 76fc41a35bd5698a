/*
 * When bursts begin. We look at the targets at random times, and begin one if a thread is running:
 * so bursts are spread evenly over CPU time, however the target sleeps. A process that repeats one
 * short piece of work between long sleeps gets whole busy periods instead. Times are in ns.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "core/abi.h"

#define STRATA 8

/* It starts as zeros. */
struct schedule {
    double mean_gap; /* of the look that is due */
    double
        whole_period;  /* the CPU time of a busy period, if it looks for a sleep before one; or 0 */
    double idle_share; /* of recent looks */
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

/* For the calling thread. */
void schedule_ask_for_punctuality(void);
/* The time until the next look, for a burst after `mean_pause` on average. */
double schedule_next_look(struct schedule *schedule, double mean_pause, double burst_cost);
/* `work` as if each period took `whole_period`, so that a processor's changing speed is no error.
 */
double schedule_steady_work(const struct schedule *schedule, uint32_t image,
                            const struct cpu_usage *usage, double work);
/* Returns the time that this look stands for. */
double schedule_note_look(struct schedule *schedule, bool is_running);

/* What an image did outside bursts, of which `work` was its own. It is gathered until
 * schedule_close_round(). */
void schedule_note_usage(struct schedule *schedule, uint32_t image, const struct cpu_usage *usage,
                         double work);
void schedule_note_burst(struct schedule *schedule, double work, double cost);
void schedule_close_round(struct schedule *schedule, double now);
/* The time from one burst to the next, if the budget allows, once they have gone on for `age`. */
double schedule_period(const struct schedule *schedule, double age);
