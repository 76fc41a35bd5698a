/*
 * Corrects the guess of how much work bursts held. Ticks mark a target's progress, and are counted
 * in bursts and between them alike. If bursts had half the ticks that their guessed work should
 * have had, they held half that work.
 */
#pragma once

#include "budget/cpu_split.h"

struct ticks {
    double between_bursts;
    double seen;      /* in bursts */
    double t, tt, xt; /* sums over bursts, weighed; x is the work that a burst stands for */
    double others;    /* the part of t from threads that no burst had begun in */
};

void ticks_add_burst(struct ticks *ticks, double x, double weight, const struct split *burst);

struct correction {
    double factor; /* for the estimates */
    double trust;  /* from 0 to 1: the weight that ticks got, beside the guess */
};

/* `spread` is the ratio of the estimates for costly and for cheap traps. */
struct correction ticks_correction(const struct ticks *ticks, double x, double xx,
                                   double work_between_bursts, double spread);
