/*
 * What the probes may still cost. Each process earns credit in proportion to its work, and so do
 * all of them together, which covers a stream of short ones. Times are in nanoseconds.
 */
#pragma once

#include "containers.h"

struct budget *budget_new(double percent, double now);
void budget_free(struct budget *budget);

/* Charges are gathered until budget_close_round(). */
void budget_charge(struct budget *budget, uint32_t image, double work, double cost);
/* For what a burst costs whoever is running, besides its hits. */
void budget_charge_all(struct budget *budget, double cost);
void budget_close_round(struct budget *budget, double now);

/* The least that any of them has left; negative if one is in debt. */
double budget_credit(const struct budget *budget);
/* Starts a cycle: a pause, and the burst after it. */
void budget_begin_cycle(struct budget *budget, double now);
/*
 * How long a pause should be, to pay for some of the debt and for the next burst, which is taken to
 * cost what this cycle did, but no more than `usual_cost`.
 */
double budget_pause(const struct budget *budget, double now, double usual_cost);
/* How much a burst may cost, if it is to come once in `period`. */
double budget_burst(const struct budget *budget, double period);
