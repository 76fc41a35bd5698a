#include "profile/narrow.h"

#include "profile/history.h"
#include "profile/holdings.h"

static struct sample *add_copy(struct profile *narrowed, const struct sample *sample)
{
    struct sample *copy = g_memdup2(sample, sizeof(*sample));

    g_ptr_array_add(narrowed->data.samples, copy);
    return copy;
}

static void add_remainder(struct profile *narrowed, int64_t change)
{
    enum counter level = level_of(narrowed->data.measured);

    add_copy(narrowed, &(struct sample){.stack = other_stack(), .counters = {HAS(level), {0}}})
        ->counters.value[level] = change;
}

/* A stack that was too small to be listed, and is small still, has its change in [other]. */
static void subtract(struct profile *narrowed, const struct reading *then, bool wants_remainder)
{
    g_autoptr(GHashTable) levels = g_hash_table_new(NULL, NULL);
    int64_t remainder = -then->unlisted_bytes;

    FOR_EACH (struct level, level, then->levels) {
        g_hash_table_insert(levels, GSIZE_TO_POINTER(level->sample), level);
        remainder -= level->live_bytes;
    }
    FOR_EACH_POINTER (struct sample, sample, narrowed->data.samples) {
        const struct level *level = g_hash_table_lookup(levels, GSIZE_TO_POINTER(sample->serial));
        bool is_merged = sample->process && !sample->process->pid;
        int64_t *bytes = &sample->counters.value[level_of(sample->counters.measured)];
        int64_t unlisted =
            sample_has_ended(sample) ? then->most_unlisted : then->most_unlisted_running;

        remainder += *bytes;
        if (is_merged || (!level && *bytes / 2 <= unlisted && unlisted))
            *bytes = 0;
        else if (level)
            *bytes -= level->live_bytes;
        remainder -= *bytes;
    }
    /* A reading does not say which of the two it belongs to. */
    if (narrowed->data.measured & HAS(LIVE_BYTES) && narrowed->data.measured & HAS(RESIDENT_BYTES))
        remainder = 0;
    if (remainder && wants_remainder && !then->is_excerpt)
        add_remainder(narrowed, remainder);
    narrowed->window_ns -= then->time_ns;
    narrowed->window_error = then->most_unlisted;
    narrowed->window_anon_growth -= then->anon_growth;
    narrowed->window_lacks_anon = then->is_excerpt;
}

static void excuse_leaks(struct profile *narrowed, const struct view *view)
{
    FOR_EACH_POINTER (struct sample, sample, narrowed->data.samples) {
        int64_t *value = sample->counters.value;

        if ((value[LEAKED] || value[LEAKED_BYTES]) && view_excuses(view, sample)) {
            narrowed->excused_bytes += value[LEAKED_BYTES];
            value[LEAKED] = value[LEAKED_BYTES] = 0;
        }
    }
}

struct profile *profile_narrow(const struct profile *profile, const struct view *view)
{
    struct profile *narrowed = g_memdup2(profile, sizeof(*profile));
    const struct reading *then =
        history_find(profile, profile->run.duration_ns - 1000 * view->last_us);

    bool is_split = view_has(view, KEY_HOLDER) && !profile->run.is_snapshot;

    narrowed->whole = profile;
    if (!view->running && !view->last_us && !is_split && !(view->excuses && view->excuses->len))
        return narrowed;
    narrowed->data.measured = profile_totals(profile).measured;
    narrowed->data.samples = g_ptr_array_new_with_free_func(g_free);
    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples) {
        if (view_shows(view, sample) && is_split)
            sample_split(sample, narrowed->data.samples);
        else if (view_shows(view, sample))
            add_copy(narrowed, sample);
    }
    excuse_leaks(narrowed, view);
    if (!view->last_us)
        return narrowed;
    narrowed->window_ns = MAX(profile->run.duration_ns, 1);
    narrowed->window_anon_growth = profile_anon_growth(profile);
    /* What is left over may belong to processes that are not shown. */
    if (then)
        subtract(narrowed, then, narrowed->data.samples->len == profile->data.samples->len);
    narrowed->quality.has_interval &= ~HAS(LIVE_BYTES);
    return narrowed;
}

void narrowed_free(struct profile *narrowed)
{
    if (narrowed->data.samples != narrowed->whole->data.samples)
        g_ptr_array_unref(narrowed->data.samples);
    g_free(narrowed);
}
