#include "profile/counters.h"
#include "processor.h"

#include <glib.h>

#define FROM_SCAN (NEEDS_FREES | NEEDS_SCAN | IS_LEVEL)

/* Name, traits, the live view's rate and sum columns, then names in summaries, Go, Prometheus. */
const struct counter_info counter_table[COUNTER_COUNT] = {
    [ALLOCS] = {"allocs", IS_BASIC, 2, 9, NULL, "alloc_objects", "allocations_total",
                "Allocations"},
    [BYTES] = {"bytes", IS_BASIC | IN_BYTES, 1, 4, "allocated", "alloc_space",
               "allocated_bytes_total", "Bytes asked for"},
    [FREES] = {"frees", IS_BASIC | NEEDS_FREES | COLUMN_NEVER, 12, 0, NULL, NULL, "frees_total",
               "Allocations that were freed"},
    [LIVE] = {"live", IS_BASIC | NEEDS_FREES | IS_LEVEL, 0, 8, "blocks live", "inuse_objects",
              "live_blocks", "Allocations not freed yet"},
    [LIVE_BYTES] = {"live_bytes", IS_BASIC | IN_BYTES | NEEDS_FREES | IS_LEVEL, 0, 3, "live",
                    "inuse_space", "live_bytes", "Bytes not freed yet"},
    [PEAK_BYTES] = {"peak_bytes",
                    IS_BASIC | IN_BYTES | NEEDS_FREES | IS_LEVEL | IS_MAXIMUM | COLUMN_NEVER, 0, 0,
                    "at peak", NULL, "peak_bytes", "The most bytes held at once"},
    [TEMPORARY] = {"temporary", IS_BASIC | NEEDS_FREES | COLUMN_IF_WIDE, 10, 0, NULL, NULL,
                   "temporary_allocations_total", "Allocations freed before the thread's next"},
    [RETAINS] = {"retains", IS_BASIC | COLUMN_IF_WIDE, 5, 0, NULL, NULL, "retains_total",
                 "Reference count increments"},
    [RELEASES] = {"releases", IS_BASIC | COLUMN_IF_WIDE, 6, 0, NULL, NULL, "releases_total",
                  "Reference count decrements"},
    [TASKS] = {"tasks", IS_BASIC | COLUMN_IF_NONZERO, 13, 0, NULL, NULL, "tasks_total",
               "Tasks created"},
    [BALANCE] = {"balance", IS_BASIC | IS_LEVEL | IS_SIGNED, 0, 7, NULL, NULL, "reference_balance",
                 "References created less references dropped"},
    [AT_PEAK_BYTES] = {"at_peak_bytes", IN_BYTES | NEEDS_FREES | IS_LEVEL | COLUMN_IF_WIDE, 0, 11,
                       "at peak", NULL, "at_peak_bytes",
                       "Bytes held when the total was at its peak"},
    [LEAKED] = {"leaked", FROM_SCAN | COLUMN_NEVER, 0, 0, "blocks leaked", NULL, "leaked_blocks",
                "Live blocks or objects that nothing reachable points to"},
    [LEAKED_BYTES] = {"leaked_bytes", IN_BYTES | FROM_SCAN | COLUMN_IF_NONZERO, 0, 0, "leaked",
                      NULL, "leaked_bytes", "The bytes of those"},
    [RETAINED_BYTES] = {"retained_bytes", IN_BYTES | FROM_SCAN | COLUMN_NEVER, 0, 0, "retained",
                        NULL, "retained_bytes",
                        "Live bytes that only their own holder keeps alive"},
    [RESIDENT_BYTES] = {"resident_bytes", IN_BYTES | IS_LEVEL, 0, 1, "resident", NULL,
                        "resident_bytes",
                        "Bytes of pages touched first, and still resident or swapped"},
    [COPIED_BYTES] =
        {"copied_bytes", IN_BYTES | IS_LEVEL | COLUMN_IF_NONZERO, 0, 0, "copied", NULL,
         "copied_bytes",
         "Resident bytes on pages that a forked process no longer shares with its parent"},
};

const char *counter_name(enum counter counter)
{
    return counter_table[counter].name;
}

bool counter_parse(const char *name, enum counter *counter)
{
    g_autofree char *spelled = g_strdelimit(g_ascii_strdown(name, -1), "-", '_');

    for (*counter = 0; *counter < COUNTER_COUNT; ++*counter)
        if (g_str_equal(spelled, counter_name(*counter)))
            return true;
    return false;
}

bool counter_is(enum counter counter, unsigned any_of_traits)
{
    return counter_table[counter].traits & any_of_traits;
}

unsigned counters_with(enum counter_trait trait)
{
    unsigned counters = 0;

    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        counters |= counter_is(counter, trait) ? HAS(counter) : 0;
    return counters;
}

bool counter_is_weight(enum counter counter)
{
    return !counter_is(counter, IS_MAXIMUM | IS_SIGNED);
}

enum counter level_of(unsigned measured)
{
    return measured & HAS(RESIDENT_BYTES) && !(measured & HAS(LIVE_BYTES)) ? RESIDENT_BYTES
                                                                           : LIVE_BYTES;
}

void counters_add(struct counters *sum, const struct counters *more)
{
    sum->measured |= more->measured;
    for (int i = 0; i < COUNTER_COUNT; i++)
        sum->value[i] += more->value[i];
}

void counters_subtract(struct counters *sum, const struct counters *less)
{
    for (int i = 0; i < COUNTER_COUNT; i++)
        sum->value[i] -= less->value[i];
}

bool counters_are_zero(const struct counters *counters)
{
    for (int i = 0; i < COUNTER_COUNT; i++)
        if (counters->value[i])
            return false;
    return true;
}

void counters_drop(struct counters *counters, unsigned dropped)
{
    counters->measured &= ~dropped;
    for (int i = 0; i < COUNTER_COUNT; i++)
        if (dropped & HAS(i))
            counters->value[i] = 0;
}

void counters_clear_held(struct counters *counters)
{
    counters->value[LIVE] = counters->value[LIVE_BYTES] = counters->value[RESIDENT_BYTES] = 0;
}

int64_t counters_held_bytes(const struct counters *counters)
{
    return counters->value[LIVE_BYTES] + counters->value[RESIDENT_BYTES];
}

int64_t counters_events(const struct counters *counters)
{
    const int64_t *value = counters->value;

    return MAX(value[ALLOCS], value[TASKS]) + value[RETAINS] + value[RELEASES] +
           MAX(value[RESIDENT_BYTES], 0) / (int64_t)PAGE_BYTES;
}
