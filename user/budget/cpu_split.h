/* How much of a process's CPU time went to probes, and how much to its own work. */
#pragma once

#include "budget/cpu_usage.h"
#include "probe/trial.h"

/*
 * Handlers are timed, and so are traps where a site has a timing probe. But after a trap the
 * program's own code runs slowly for a while, as the processor has lost its branch history, and
 * nothing measures by how much. So there are three guesses, which the intervals span.
 */
enum trap_guess {
    CHEAP_TRAPS,
    LIKELY_TRAPS,
    COSTLY_TRAPS,
    TRAP_GUESSES
};

struct split {
    bool is_work_known; /* and not guessed, as it was a whole busy period like others */
    double cpu_ns;
    double cost_ns;
    double work_ns[TRAP_GUESSES];
    double ticks, other_ticks; /* as in struct cpu_usage */
};

/* Estimates the cost of traps from the trial alone, without timed traps. */
double probe_cost_ns(const struct cost *cost, const struct trial *trial);
struct split split_usage(const struct cpu_usage *usage, const struct trial *trial);
