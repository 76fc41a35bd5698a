#include "profile/reading.h"

static void note(struct reading *reading, const struct sample *sample, struct counters counters)
{
    void *serial = GUINT_TO_POINTER(sample->serial);
    guint position = GPOINTER_TO_UINT(g_hash_table_lookup(reading->positions, serial));

    if (!position) {
        position = g_array_set_size(reading->counters, reading->counters->len + 1)->len;
        g_hash_table_insert(reading->positions, serial, GUINT_TO_POINTER(position));
    }
    g_array_index(reading->counters, struct counters, position - 1) = counters;
}

struct reading *reading_take(const struct profile *profile)
{
    const GPtrArray *samples = profile->samples;
    struct reading *reading = g_new(struct reading, 1);

    *reading = (struct reading){
        .time_ns = profile->duration_ns,
        .totals = profile_totals(profile),
        .counters = g_array_sized_new(FALSE, FALSE, sizeof(struct counters), samples->len),
        .positions = g_hash_table_new(NULL, NULL),
    };
    for (guint i = 0; i < samples->len; i++)
        note(reading, samples->pdata[i], ((struct sample *)samples->pdata[i])->counters);
    return reading;
}

void reading_free(struct reading *reading)
{
    if (!reading)
        return;
    g_array_unref(reading->counters);
    g_hash_table_unref(reading->positions);
    g_free(reading);
}

void reading_follow(struct reading *reading, const struct profile *profile)
{
    if (!reading || !profile->other)
        return;
    struct counters rest = reading->totals;

    for (guint i = 0; i < profile->samples->len; i++) {
        struct counters counters = reading_of(reading, profile->samples->pdata[i]);

        if (profile->samples->pdata[i] != profile->other)
            counters_subtract(&rest, &counters);
    }
    rest.measured = profile->other->counters.measured;
    rest.value[PEAK_BYTES] = profile->other->counters.value[PEAK_BYTES];
    note(reading, profile->other, rest);
}

struct counters reading_of(const struct reading *reading, const struct sample *sample)
{
    void *serial = GUINT_TO_POINTER(sample->serial);
    guint position =
        reading ? GPOINTER_TO_UINT(g_hash_table_lookup(reading->positions, serial)) : 0;

    return position ? g_array_index(reading->counters, struct counters, position - 1)
                    : (struct counters){0};
}

struct counters counters_since(struct counters now, struct counters before)
{
    counters_subtract(&now, &before);
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (!(LEVEL_COUNTERS & HAS(counter)))
            now.value[counter] = MAX(now.value[counter], 0);
    return now;
}

struct profile *change_since(struct reading *reading, const struct profile *profile)
{
    struct profile *change = g_memdup2(profile, sizeof(*profile));

    reading_follow(reading, profile);
    change->samples = g_ptr_array_new_with_free_func(g_free);
    change->measured = profile_totals(profile).measured;
    change->start_ms += reading->time_ns / 1000000;
    change->duration_ns -= reading->time_ns;
    /* They are those of the whole run. */
    change->quality.has_interval = 0;
    for (guint i = 0; i < profile->samples->len; i++) {
        struct sample sample = *(struct sample *)profile->samples->pdata[i];

        sample.counters = counters_since(sample.counters, reading_of(reading, &sample));
        if (!counters_are_zero(&sample.counters))
            g_ptr_array_add(change->samples, g_memdup2(&sample, sizeof(sample)));
    }
    return change;
}

void change_free(struct profile *change)
{
    g_ptr_array_unref(change->samples);
    g_free(change);
}
