/* What single calls of a region did: one histogram for each counter. */
#pragma once

#include "profile/profile.h"

struct bucket {
    int64_t value;
    int64_t count;
};

struct calls {
    const char *region;
    bool marked; /* named by the program, and not by --region */
    int64_t samples;
    int64_t unmatched_ends;
    int64_t left_open;
    int64_t lost;             /* calls that found no room in the kernel */
    int64_t allocs_elsewhere; /* during its calls, by threads that are in no region */
    unsigned measured;
    GArray *histogram[COUNTER_COUNT]; /* struct bucket, by rising value; counts sum to `samples` */
};

#define USUAL_PERCENTILE_COUNT 7
extern const int usual_percentiles[USUAL_PERCENTILE_COUNT];

struct calls *profile_add_calls(struct profile *profile, const char *region, bool marked);
void calls_free(void *calls);
/* Makes histograms of buckets that are in any order and leave out the zeros. */
void calls_complete(struct calls *calls, unsigned measured);
/*
 * Whether the user's `name` means the function `region`. It may lack the "file:" before it, and a
 * Swift function's also its module and its argument labels.
 */
bool calls_name_matches(const char *name, const char *region);
/* Nearest rank, in thousandths of a percent so that p99.9 is exact. There must be samples. */
int64_t calls_percentile(const struct calls *calls, enum counter counter, int millipercent);
