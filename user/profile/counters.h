/* The figures of a row. One that was not measured is absent, which is not the same as 0. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum counter {
    ALLOCS,
    BYTES,
    FREES,
    LIVE,
    LIVE_BYTES,
    PEAK_BYTES,
    TEMPORARY,
    RETAINS,
    RELEASES,
    TASKS,
    BALANCE,
    COUNTER_COUNT
};

#define HAS(counter) (1U << (counter))
#define ALLOCATION_COUNTERS (HAS(ALLOCS) | HAS(BYTES))
#define FREE_COUNTERS (HAS(FREES) | HAS(LIVE) | HAS(LIVE_BYTES) | HAS(PEAK_BYTES) | HAS(TEMPORARY))
/* These say how things stand; the others count events and only grow. */
#define LEVEL_COUNTERS (HAS(LIVE) | HAS(LIVE_BYTES) | HAS(PEAK_BYTES) | HAS(BALANCE))

struct counters {
    unsigned measured;
    int64_t value[COUNTER_COUNT];
};

/* As in JSON. */
const char *counter_name(enum counter counter);
/* Takes '-' for '_'. */
bool counter_parse(const char *name, enum counter *counter);
bool counter_is_bytes(enum counter counter);
/* Whether rows add up to the total and are never negative, so that it can be a weight. */
bool counter_is_weight(enum counter counter);

void counters_add(struct counters *sum, const struct counters *more);
void counters_subtract(struct counters *sum, const struct counters *less);
bool counters_are_zero(const struct counters *counters);
/* How many times a stack was taken for them. */
int64_t counters_events(const struct counters *counters);
