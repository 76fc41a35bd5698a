/*
 * The remaining overhead budget. Each process earns credit in proportion to its work. So does an
 * account of all processes, which covers a stream of short-lived ones. Times are in nanoseconds.
 */
#pragma once

#include "containers.h"

struct budget_terms {
    double percent;
    double spike; /* a cost that each account may save up for, and begins with; or 0 */
};

struct budget *budget_new(struct budget_terms terms, double now);
void budget_free(struct budget *budget);
void budget_set_terms(struct budget *budget, struct budget_terms terms);

/* Charges are gathered until budget_close_round(). */
void budget_charge(struct budget *budget, uint32_t image, double work, double cost);
/* Charges only the shared account, for a burst's cost other than its hits. */
void budget_charge_all(struct budget *budget, double cost);
void budget_close_round(struct budget *budget, double now);

/* The lowest credit of any account; negative if one is in debt. */
double budget_credit(const struct budget *budget);
/* By how much a cost is more than that work earns. */
double budget_excess(const struct budget *budget, double work, double cost);
/* Starts a cycle: a pause, and the burst after it. */
void budget_begin_cycle(struct budget *budget, double now);
/*
 * The pause length that pays for part of the debt and for the next burst. That burst is assumed to
 * cost as much as this cycle did, but no more than `usual_cost`.
 */
double budget_pause(const struct budget *budget, double now, double usual_cost);
/* How much a burst may cost, given one burst per `period`. */
double budget_burst(const struct budget *budget, double period);
