/* --limit: a bound on one percentile of one counter of one region. */
#pragma once

#include "profile/calls.h"

struct limit {
    char *region;
    enum counter counter;
    int millipercent;
    int64_t most;
};

bool limit_parse(const char *text, struct limit *limit, GError **error);
void limit_release(void *limit);
/* Says a line for each struct limit that is exceeded or cannot be checked. Returns the status. */
int limits_check(const GArray *limits, const struct profile *profile);
