/* What a run says of a process that its instruments cannot see into. */
#pragma once

#include "profile/group.h"
#include "target/image.h"

struct uncovered {
    const struct profile_process *process;
    const struct view *view; /* may be NULL */
    bool was_started;        /* by us, as part of a command */
};

struct coverage_terms {
    /* What the image is, if the instruments cannot see all of it; else NULL. May be NULL. */
    const char *(*why_not_covered)(const struct image *image);
    /* A new clause on what to run on such a process; or NULL. May be NULL. */
    char *(*instead)(const struct uncovered *target);
    /* The error when no target is covered: before its name, and after it if no gap is known. */
    const char *failure, *failure_ending;
    const char *everyone; /* what -a profiles */
};

extern const struct coverage_terms terms_of_probes, terms_of_sampler, terms_of_collectors,
    terms_of_pages;

/* A new string: "; " and what to run on the process, or "". */
char *coverage_advice(const struct coverage_terms *terms, const struct uncovered *target);
