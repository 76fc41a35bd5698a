/* What the largest stacks held at earlier times: recent ones closely, old ones sparsely. */
#pragma once

#include "profile/profile.h"

struct level {
    uint64_t sample;    /* its serial */
    int64_t live_bytes; /* or resident ones, in a sample of pages */
};

struct reading {
    int64_t time_ns;
    int64_t unlisted_bytes; /* in the samples that have no level here */
    int64_t most_unlisted;  /* in any one of those */
    int64_t anon_growth;    /* of all processes, since the start */
    bool is_excerpt;        /* so that and unlisted_bytes are not known */
    int64_t most_unlisted_running;
    GArray *levels;
    /* The parts that are of processes that had ended by then. Their levels come last. */
    int64_t ended_anon_growth;
    guint ended_levels;
};

static inline guint running_levels(const struct reading *reading)
{
    return reading->levels->len - reading->ended_levels;
}

struct reading *history_add(struct profile *profile, int64_t time_ns);
void reading_free(void *reading);
/* Adds the profile as of its duration_ns. */
void history_record(struct profile *profile);
/* The latest one that is no later than `time_ns`, or NULL. */
const struct reading *history_find(const struct profile *profile, int64_t time_ns);
int64_t profile_anon_growth(const struct profile *profile);
