#include "budget/lengths.h"

#include <math.h>

#include "budget/state.h"

#define MOST_COST_NS 50e6
#define ALLOWANCE_FACTOR 4     /* a burst is cut short at this many times its planned cost */
#define DEAREST_PERIOD_NS 10e9 /* a whole busy period may cost the budget of this long */
#define LONGEST_OWN_PAUSE_NS 1e9
#define SMOOTHING 8

void lengths_init(struct policy *policy, double max_overhead)
{
    policy->mean = (struct averages){
        .pause = MAX(schedule_period(&policy->schedule, 0), LEAST_COST_NS * 100 / max_overhead),
        .cost_rate = 1};
}

/* So that our own CPU time stays within a budget of the same size. */
static double least_pause(const struct policy *policy)
{
    return CLAMP(policy->mean.own_cost / budget_burst(policy->budget, 1), LEAST_PAUSE_NS,
                 LONGEST_OWN_PAUSE_NS);
}

double lengths_burst_cost(const struct policy *policy)
{
    double period = schedule_period(&policy->schedule, policy->began - policy->created);
    double all =
        (1 - DEMOTED_SHARE) * budget_burst(policy->budget, MAX(period, least_pause(policy)));
    double cost = MAX(all - policy->mean.fixed_cost, policy->mean.fixed_cost);

    return CLAMP(cost, LEAST_COST_NS, MOST_COST_NS);
}

void lengths_plan_burst(struct policy *policy)
{
    struct burst *burst = &policy->burst;
    double cost = lengths_burst_cost(policy);

    burst->allowance = burst->whole_period ? budget_burst(policy->budget, DEAREST_PERIOD_NS)
                                           : ALLOWANCE_FACTOR * cost;
    /* The length is set beforehand: bursts that ended on their cost would favour dense code. */
    burst->length = MIN(cost / policy->mean.cost_rate, LONGEST_BURST_NS);
}

void lengths_plan_pause(struct policy *policy)
{
    struct averages *mean = &policy->mean;
    bool was_whole = policy->burst.whole_period != 0;
    double fixed_cost = policy->burst.patching + policy->switching_cost;
    double usual_cost = was_whole ? INFINITY : 3 * (lengths_burst_cost(policy) + fixed_cost);
    double wanted = budget_pause(policy->budget, policy->now, usual_cost);
    bool was_dear = was_whole || policy->stage == STAGE_CLOSING;
    double smoothing = was_dear ? 1 : MIN(policy->pauses + 1, SMOOTHING);

    /* Or bursts that grow would run up a debt. */
    mean->pause =
        MAX(mean->pause, schedule_period(&policy->schedule, policy->now - policy->created));
    /* Smoothed, or a few bursts after long pauses would decide the estimate. */
    mean->pause += (MAX(wanted, least_pause(policy)) - mean->pause) / smoothing;
    mean->fixed_cost += (fixed_cost - mean->fixed_cost) / smoothing;
    policy->switching_cost = 0;
}

double lengths_next_look(struct policy *policy)
{
    return schedule_next_look(&policy->schedule, policy->mean.pause, lengths_burst_cost(policy));
}

void lengths_note_own_cpu(struct policy *policy, double own_cpu)
{
    struct averages *mean = &policy->mean;
    /* Reading a file's symbols for its first stack says nothing about later bursts. */
    double cost = MIN(own_cpu - policy->own_cpu, 3 * MAX(mean->own_cost, LEAST_COST_NS));

    if (policy->own_cpu)
        mean->own_cost += (cost - mean->own_cost) / SMOOTHING;
    policy->own_cpu = own_cpu;
}

void lengths_note_burst(struct policy *policy, double cost, double cpu)
{
    double busy = CLAMP(cpu, policy->burst.length / 2, policy->now - policy->began);

    policy->mean.cost_rate += (cost / busy - policy->mean.cost_rate) / SMOOTHING;
}
