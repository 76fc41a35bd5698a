/* What a report says in words: the totals, how far to trust them, and what they cost. */
#pragma once

#include "profile/selection.h"
#include "report/grid.h"

struct note {
    enum style style;
    char *text;
};

/* struct note */
GArray *selection_summary(const struct selection *shown);
/* How the figures were estimated, with the intervals of the totals; NULL if they were counted. */
char *estimate_note(const struct selection *shown);
/* "allocated" for bytes, as in "3 MiB allocated". */
const char *total_name(enum counter counter);
/* In percent of a core. */
double probe_load(const struct profile *profile);
/* Whether a warning adds to what the verdicts say. */
bool survey_needs_warning(const struct profile *profile, const struct diagnostic *warning);
/* As selection_summary(), for the answer of `why`: only those warnings. */
GArray *survey_summary(const struct selection *shown);
