#include "report/saved/upgrade.h"

#include "profile/history.h"

/* The rows and the total are read a moment apart, so a small excess means nothing. */
#define CLEAR_EXCESS 1.25

/* Warnings were saved as messages alone. */
static void supply_kinds(struct quality *quality)
{
    FOR_EACH_POINTER (struct diagnostic, diagnostic, quality->diagnostics)
        if (!diagnostic->kind)
            diagnostic->kind = "unknown";
}

static int compare_moments(const void *a, const void *b)
{
    const struct moment *x = a, *y = b;

    return (x->time_ns > y->time_ns) - (x->time_ns < y->time_ns);
}

static bool levels_exceed_total(const struct profile *profile, const struct reading *reading)
{
    g_autoptr(GHashTable) counted = g_hash_table_new(NULL, NULL);
    enum counter level = level_of(profile_totals(profile).measured);
    double sum = 0, total = 0;

    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples)
        if (sample->counters.measured & HAS(level))
            g_hash_table_add(counted, GSIZE_TO_POINTER(sample->serial));
    FOR_EACH (const struct moment, moment, profile->data.timeline)
        if (moment->time_ns <= reading->time_ns)
            total = (double)moment->live_bytes;
    FOR_EACH (const struct level, each, reading->levels)
        if (g_hash_table_contains(counted, GSIZE_TO_POINTER(each->sample)))
            sum += (double)each->live_bytes;
    return sum > CLEAR_EXCESS * total;
}

/*
 * Readings did not say which part was that of ended processes. Today's have no such part either,
 * if the processes ended after the last reading, so the figures must tell the two apart.
 */
static void find_ended_in_history(struct profile *profile)
{
    const struct reading *last = NULL;
    bool has_ended = false;
    int64_t ended_growth = 0;

    FOR_EACH_POINTER (const struct reading, reading, profile->data.history) {
        if (reading->ended_anon_growth || reading->ended_levels)
            return;
        last = reading;
    }
    FOR_EACH_POINTER (const struct profile_process, process, profile->data.processes) {
        has_ended |= process->ended;
        ended_growth += process->ended ? process->memory.anon_end - process->memory.anon_start : 0;
    }
    if (!last || last->is_excerpt || !has_ended)
        return;
    profile->data.growth_includes_ended = ended_growth && last->time_ns >= profile->run.duration_ns;
    profile->data.levels_include_ended = levels_exceed_total(profile, last);
}

static void upgrade_history(struct profile *profile)
{
    /* The first moments could be out of order. */
    g_array_sort(profile->data.timeline, compare_moments);
    FOR_EACH_POINTER (struct reading, reading, profile->data.history)
        if (reading->most_unlisted_running == NOT_SAVED)
            reading->most_unlisted_running = reading->most_unlisted;
    find_ended_in_history(profile);
}

void upgrade_profile(const struct reader *reader)
{
    struct profile *profile = reader->profile;

    supply_kinds(&profile->quality);
    /* The peak was only among the totals. */
    if (profile->data.peak_bytes == NOT_SAVED)
        profile->data.peak_bytes = reader->totals.value[PEAK_BYTES];
    /* "ended" came with "memory". */
    profile->run.lacks_endings = !reader->has_memory;
    upgrade_history(profile);
}

void saved_upgrade_for(struct saved *saved, struct view *view)
{
    struct profile *profile = saved->profile;

    /* Only each stack's own peak was saved. */
    if (view->asks_for_peak && !(profile_totals(profile).measured & HAS(AT_PEAK_BYTES)))
        view->metric = PEAK_BYTES;
    if (profile->run.lacks_endings)
        return;
    /* Advice that advice_fit_view() would drop had other words. */
    if (view->metric == LIVE_BYTES)
        quality_drop_advice(&profile->quality, "rank by live-bytes");
    if (view->asks_for_peak)
        quality_drop_advice(&profile->quality, "see what made the peak with -m peak-bytes");
}
