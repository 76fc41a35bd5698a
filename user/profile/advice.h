/*
 * What can be run on a process, and at what cost. Each function returns a new clause that can
 * follow a semicolon. Its commands are whole and in single quotes: with -p PID while the process
 * runs, and with -- COMMAND once it has ended. They follow from its pid, ended, heap and traits.
 */
#pragma once

#include "profile/group.h"

#define EXACT_COST "slows a busy program several times over"
#define ADVICE_ON_SYMBOLS "use a build that is not stripped, or install its debug symbols"

/* Changes to the run's own options. A warning that ends in one loses it where it does not apply. */
#define ADVICE_RANK_BY_LIVE "rank by -m live-bytes"
#define ADVICE_RANK_BY_PAGES "rank by -m resident-bytes to see which code touches new memory"
#define ADVICE_RANK_BY_PEAK "rank by -m peak-bytes to see what made the peak"
#define ADVICE_LAST_BLOCKS "add -m live-bytes --last 1s to see what grew at the end"
#define ADVICE_LAST_PAGES "add --last 1s to see what grew at the end"
#define ADVICE_LONGER "profile for longer, and add --last 10s to see what still grows"
#define ADVICE_CALLERS "add --cumulative to see the callers"
#define ADVICE_NO_FREES "add --no-frees to count them all"

/* Whether an exact profile, or one in bursts, sees what the process allocates. */
bool advice_can_probe(const struct profile_process *process);
/* Whether the sampler can get into the process, and sees what its runtime allocates. */
bool advice_can_sample(const struct profile_process *process);

/* "'allocprof OPTIONS -p PID'"; `options` may be empty. */
char *advice_command(const struct profile_process *process, const char *options);
/* The same under --sample, or as an exact profile with its cost. */
char *advice_sampled(const struct profile_process *process, const char *options);
char *advice_exact(const struct profile_process *process, const char *options);

/* Each gives the cheapest way that works. Which code allocates the most: */
char *advice_on_allocations(const struct profile_process *process);
/* Which code makes what stays. For a collected heap, that is the runtime's own tool. */
char *advice_on_live(const struct profile_process *process);
/* The same, and what keeps each block. */
char *advice_on_holders(const struct profile_process *process);
/* Which code touches new memory. `after` is a profile whose blocks fell short of it, or NULL. */
char *advice_on_pages(const struct profile_process *process, const struct profile *after);
/* What is there already; NULL if nothing can list that. */
char *advice_on_contents(const struct profile_process *process);
/* Whichever of the first three `view` asks; it may be NULL. */
char *advice_on_view(const struct profile_process *process, const struct view *view);

/* For rough estimates from bursts; `are_dense` if more of them would not help. May be NULL. */
char *advice_on_bursts(const struct profile *profile, bool are_dense);
/* The modes that rank the same for less than this exact profile cost; or NULL. */
char *advice_on_cost(const struct profile *profile);
char *advice_on_cost_for(const struct profile *profile, const struct profile_process *subject);

/* These two keep the warnings of a profile right, as its processes end and as its view changes. */
void advice_forget_ended(struct profile *profile);
void advice_fit_view(struct profile *profile, const struct view *view);
