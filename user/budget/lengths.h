/* How long bursts and pauses must be to keep the budget, learnt from those before. */
#pragma once

#include "budget/policy.h"

void lengths_init(struct policy *policy, double max_overhead);

/* What a burst's hits may cost: no less than attaching and detaching do. */
double lengths_burst_cost(const struct policy *policy);
/* Sets the length and the allowance of the burst that begins. */
void lengths_plan_burst(struct policy *policy);
/* Sets the mean length of pauses, as one begins. */
void lengths_plan_pause(struct policy *policy);
/* The time until the next look at the targets. */
double lengths_next_look(struct policy *policy);

/* `own_cpu` is all of our CPU time, as a burst begins. */
void lengths_note_own_cpu(struct policy *policy, double own_cpu);
/* Of a burst that ran by the clock, in which the targets used `cpu`. */
void lengths_note_burst(struct policy *policy, double cost, double cpu);
