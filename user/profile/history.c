#include "profile/history.h"

#define MAX_READINGS 96
#define MAX_LEVELS 500
#define LEAST_ENDED_LEVELS 100
#define LEAST_GAP_NS 100000000

struct reading *history_add(struct profile *profile, int64_t time_ns)
{
    struct reading *reading =
        NEW(struct reading, .time_ns = time_ns, .levels = ARRAY_OF(struct level));

    g_ptr_array_add(profile->data.history, reading);
    return reading;
}

void reading_free(void *reading)
{
    g_array_unref(((struct reading *)reading)->levels);
    g_free(reading);
}

static int64_t time_at(const GPtrArray *history, guint index)
{
    return ((const struct reading *)history->pdata[index])->time_ns;
}

/* Drops the one that leaves the smallest gap for its age. */
static void thin(GPtrArray *history, int64_t now)
{
    double least = G_MAXDOUBLE;
    guint dropped = 0;

    for (guint i = 0; i + 1 < history->len; i++) {
        int64_t gap = time_at(history, i + 1) - (i ? time_at(history, i - 1) : 0);
        double loss = (double)gap / (double)(now - time_at(history, i));

        if (loss < least) {
            least = loss;
            dropped = i;
        }
    }
    g_ptr_array_remove_index(history, dropped);
}

static int compare_levels(const void *a, const void *b)
{
    const struct level *x = a, *y = b;

    return (x->live_bytes < y->live_bytes) - (x->live_bytes > y->live_bytes);
}

/* Those of ended processes, or of running ones; the largest first. */
static GArray *levels_of(const struct profile *profile, bool have_ended)
{
    GArray *all = ARRAY_OF(struct level);

    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples) {
        struct level level = {sample->serial, counters_held_bytes(&sample->counters)};

        if (level.live_bytes > 0 && sample_has_ended(sample) == have_ended)
            g_array_append_val(all, level);
    }
    g_array_sort(all, compare_levels);
    return all;
}

static void list_largest(struct reading *reading, const GArray *all, guint room)
{
    g_array_append_vals(reading->levels, all->data, MIN(all->len, room));
    for (guint i = room; i < all->len; i++) {
        int64_t bytes = g_array_index(all, struct level, i).live_bytes;

        reading->unlisted_bytes += bytes;
        reading->most_unlisted = MAX(reading->most_unlisted, bytes);
    }
}

void history_record(struct profile *profile)
{
    GPtrArray *history = profile->data.history;
    int64_t now = profile->run.duration_ns;

    if (!(profile->data.measured & HAS(level_of(profile->data.measured))) ||
        (history->len && now - time_at(history, history->len - 1) < LEAST_GAP_NS))
        return;
    if (history->len >= MAX_READINGS)
        thin(history, now);

    struct reading *reading = history_add(profile, now);
    g_autoptr(GArray) running = levels_of(profile, false), ended = levels_of(profile, true);

    /* Apart, or in a long run the ended would crowd out the rest. */
    list_largest(reading, running, MAX_LEVELS - MIN(ended->len, LEAST_ENDED_LEVELS));
    reading->most_unlisted_running = reading->most_unlisted;
    reading->ended_levels = MIN(ended->len, MAX_LEVELS - reading->levels->len);
    list_largest(reading, ended, reading->ended_levels);
    reading->anon_growth = profile_anon_growth(profile);
    FOR_EACH_POINTER (const struct profile_process, process, profile->data.processes)
        if (process->ended)
            reading->ended_anon_growth += process->memory.anon_end - process->memory.anon_start;
}

const struct reading *history_find(const struct profile *profile, int64_t time_ns)
{
    for (guint i = profile->data.history->len; i-- > 0;)
        if (time_at(profile->data.history, i) <= time_ns)
            return profile->data.history->pdata[i];
    return NULL;
}

int64_t profile_anon_growth(const struct profile *profile)
{
    int64_t growth = 0;

    FOR_EACH_POINTER (const struct profile_process, process, profile->data.processes)
        growth += process->memory.anon_end - process->memory.anon_start;
    return growth;
}
