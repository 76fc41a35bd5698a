/* --limit: a bound on a total, on some rows, on a percentile of a region's calls, or on growth. */
#pragma once

#include "profile/calls.h"
#include "profile/group.h"

#define NO_PERCENTILE (-1)

struct limit {
    char *region; /* a glob; NULL for the total */
    enum counter counter;
    int millipercent; /* or NO_PERCENTILE */
    bool is_growth;
    bool is_relative;
    int64_t most; /* if relative, in thousandths of a percent */
};

bool limit_parse(const char *text, struct limit *limit, GError **error);
void limit_release(void *limit);
/* Whether each is of the kind that diff checks, or of the other kinds, as `for_diff` says. */
bool limits_fit(const GArray *limits, bool for_diff, GError **error);
/*
 * Says a line for each struct limit that is exceeded or cannot be checked. Returns the status.
 * `old` is NULL except in a comparison.
 */
int limits_check(const GArray *limits, const struct selection *old, const struct selection *shown,
                 const struct view *view);
