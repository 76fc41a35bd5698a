#include "profile/counters.h"

#include <glib.h>

static const char *const names[COUNTER_COUNT] = {
    "allocs",    "bytes",   "frees",    "live",  "live_bytes", "peak_bytes",
    "temporary", "retains", "releases", "tasks", "balance",
};

const char *counter_name(enum counter counter)
{
    return names[counter];
}

bool counter_parse(const char *name, enum counter *counter)
{
    g_autofree char *spelled = g_strdelimit(g_strdup(name), "-", '_');

    for (*counter = 0; *counter < COUNTER_COUNT; ++*counter)
        if (g_str_equal(spelled, names[*counter]))
            return true;
    return false;
}

bool counter_is_bytes(enum counter counter)
{
    return counter == BYTES || counter == LIVE_BYTES || counter == PEAK_BYTES;
}

bool counter_is_weight(enum counter counter)
{
    return counter != PEAK_BYTES && counter != BALANCE;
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

int64_t counters_events(const struct counters *counters)
{
    const int64_t *value = counters->value;

    return MAX(value[ALLOCS], value[TASKS]) + value[RETAINS] + value[RELEASES];
}
