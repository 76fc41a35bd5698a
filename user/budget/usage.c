#include "budget/usage.h"

#include "budget/state.h"

/* The dearest links close first, and each traps unmetered for about this long on its way out. */
#define UNMETERED_NS 400e6

/* Of the time since the meters were last drained, while links close. */
static double unmetered_part(const struct policy *policy)
{
    double from = MAX(policy->schedule.closed_at, policy->began);

    return CLAMP((policy->began + UNMETERED_NS - from) / MAX(policy->now - from, 1), 0, 1);
}

static struct split split_of(const struct policy *policy, const struct meter *meter, bool counted)
{
    struct split split = split_usage(&meter->while_enabled[counted], &policy->trial);

    /* The budget is charged as if every link trapped until the last has closed. */
    if (policy->stage == STAGE_CLOSING && !counted) {
        split.cost_ns = split.cpu_ns * policy->trap_share;
        split.work_ns[LIKELY_TRAPS] *= 1 - policy->trap_share * unmetered_part(policy);
    }
    return split;
}

static void estimate_uncounted(struct policy *policy, uint32_t image, const struct cpu_usage *usage,
                               struct split split)
{
    /* Before the first pause, as after a stop, uncounted time is time outside the profile. */
    if (!policy->pauses || policy->stage == STAGE_STOPPED)
        return;
    split.work_ns[LIKELY_TRAPS] =
        schedule_steady_work(&policy->schedule, image, usage, split.work_ns[LIKELY_TRAPS]);
    extrapolation_add_usage(policy->estimator, image, false, &split);
}

static void estimate_counted(struct policy *policy, uint32_t image, const struct cpu_usage *usage,
                             struct split split)
{
    const struct burst *burst = &policy->burst;
    bool is_whole = burst->whole_period && image == policy->schedule.image;
    double threads = is_whole ? policy->schedule.load : usage->found_running[burst->look];

    extrapolation_add_usage(policy->estimator, image, true, &split);
    if (policy->stage != STAGE_BURST)
        return;
    split.is_work_known = is_whole;
    for (int guess = 0; is_whole && guess < TRAP_GUESSES; guess++)
        split.work_ns[guess] = burst->whole_period;
    extrapolation_add_burst(policy->estimator, image, &split, burst->stands_for * threads);
}

static void account_image(struct policy *policy, const struct image_meter *entry)
{
    const struct cpu_usage *usage = entry->meter.while_enabled;
    struct split uncounted = split_of(policy, &entry->meter, false);
    struct split counted = split_of(policy, &entry->meter, true);

    budget_charge(policy->budget, entry->image, uncounted.work_ns[LIKELY_TRAPS], uncounted.cost_ns);
    budget_charge(policy->budget, entry->image, counted.work_ns[LIKELY_TRAPS], counted.cost_ns);
    policy->counted_cost += counted.cost_ns;
    policy->counted_work += counted.work_ns[LIKELY_TRAPS];
    if (!entry->is_removed) {
        estimate_uncounted(policy, entry->image, &usage[false], uncounted);
        estimate_counted(policy, entry->image, &usage[true], counted);
    }
    schedule_note_usage(&policy->schedule, entry->image, &usage[false],
                        uncounted.work_ns[LIKELY_TRAPS]);
}

void usage_account(struct policy *policy, const GArray *meters)
{
    policy->counted_cost = policy->counted_work = 0;
    FOR_EACH (const struct image_meter, entry, meters)
        account_image(policy, entry);
    budget_close_round(policy->budget, policy->now);
    schedule_close_round(&policy->schedule, policy->now);
}

struct payer usage_find_payer(const struct policy *policy, const GArray *meters)
{
    struct payer payer = {0};
    double most = 0;

    FOR_EACH (const struct image_meter, entry, meters) {
        struct split uncounted = split_of(policy, &entry->meter, false);
        struct split counted = split_of(policy, &entry->meter, true);
        double work = uncounted.work_ns[LIKELY_TRAPS] + counted.work_ns[LIKELY_TRAPS];
        double cost = uncounted.cost_ns + counted.cost_ns;
        double excess = budget_excess(policy->budget, work, cost);

        if (excess > most) {
            most = excess;
            payer = (struct payer){entry->image, cost / (cost + work)};
        }
    }
    return payer;
}
