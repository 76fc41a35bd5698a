/*
 * What can be run on a process, and at what cost. Each function returns a new clause that can
 * follow a semicolon. Its commands are whole and in single quotes: with -p PID while the process
 * runs, and with -- COMMAND once it has ended. They follow from its pid, ended, heap and traits.
 */
#pragma once

#include "profile/group.h"

#define EXACT_COST "slows a busy program several times over"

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
/* Which code touches new memory; `with_sampler` if the sampler's rows should stay beside those. */
char *advice_on_pages(const struct profile_process *process, bool with_sampler);
/* What is there already; NULL if nothing can list that. */
char *advice_on_contents(const struct profile_process *process);
/* Whichever of the first three `view` asks; it may be NULL. */
char *advice_on_view(const struct profile_process *process, const struct view *view);

/* The process that advice on a whole profile is for: the one with most rows. NULL if none has. */
const struct profile_process *advice_subject(const struct profile *profile);
