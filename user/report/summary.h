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
