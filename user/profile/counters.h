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
    AT_PEAK_BYTES,
    LEAKED,
    LEAKED_BYTES,
    RETAINED_BYTES,
    RESIDENT_BYTES,
    COPIED_BYTES,
    COUNTER_COUNT
};

#define HAS(counter) (1U << (counter))
#define ALLOCATION_COUNTERS (HAS(ALLOCS) | HAS(BYTES))
#define PAGE_COUNTERS (HAS(RESIDENT_BYTES) | HAS(PEAK_BYTES) | HAS(AT_PEAK_BYTES))
#define FREE_COUNTERS (counters_with(NEEDS_FREES) & ~counters_with(NEEDS_SCAN))
/* One missed free or dropped reference spoils these for good. */
#define COUNTERS_BEYOND_BURSTS (counters_with(NEEDS_FREES) | HAS(BALANCE))

enum counter_trait {
    IN_BYTES = 1 << 0,
    NEEDS_FREES = 1 << 1,
    IS_LEVEL = 1 << 2,   /* it says how things stand; the others count events and only grow */
    IS_MAXIMUM = 1 << 3, /* rows do not add up to the total */
    IS_SIGNED = 1 << 4,
    /* Unless it is the metric, a table has a column for it: */
    COLUMN_NEVER = 1 << 5,
    COLUMN_IF_WIDE = 1 << 6,
    COLUMN_IF_NONZERO = 1 << 7,
    /*
     * pprof always has a basic counter, and any other only as the metric. CSV has the basic ones
     * first. Readers of both count columns, so the set is fixed.
     */
    IS_BASIC = 1 << 8,
    NEEDS_SCAN = 1 << 9, /* of the target's memory */
};

/* All that the formats, the live view and the manual page know about a counter. */
struct counter_info {
    const char *name; /* in JSON, CSV and tables */
    unsigned traits;
    int rate_column, sum_column; /* its places in the live view, from 1; or 0 */
    const char *total_name;      /* in the summary, if not `name` */
    const char *go_name;         /* in pprof, if Go's heap profile has it */
    const char *prometheus_name;
    const char *meaning;
};

extern const struct counter_info counter_table[COUNTER_COUNT];

struct counters {
    unsigned measured;
    int64_t value[COUNTER_COUNT];
};

const char *counter_name(enum counter counter);
/* Takes '-' for '_'. */
bool counter_parse(const char *name, enum counter *counter);
bool counter_is(enum counter counter, unsigned any_of_traits);
unsigned counters_with(enum counter_trait trait);
/* Whether rows add up to the total and are never negative, so that it can be a weight. */
bool counter_is_weight(enum counter counter);

/* Of `measured`, the counter that has a peak and a timeline. */
enum counter level_of(unsigned measured);

void counters_add(struct counters *sum, const struct counters *more);
void counters_subtract(struct counters *sum, const struct counters *less);
bool counters_are_zero(const struct counters *counters);
/* Makes these unmeasured. */
void counters_drop(struct counters *counters, unsigned dropped);
/* Zeroes those that say what is held, for a process that has ended. */
void counters_clear_held(struct counters *counters);
/* Live or resident: outside a snapshot, a sample has only one of the two. */
int64_t counters_held_bytes(const struct counters *counters);
/* How many times a stack was taken for them. */
int64_t counters_events(const struct counters *counters);
