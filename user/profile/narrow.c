#include "profile/narrow.h"

#include "profile/history.h"
#include "profile/holdings.h"

static void add_remainder(struct selection *narrowed, int64_t change)
{
    enum counter level = level_of(narrowed->measured);

    selection_add_copy(narrowed,
                       &(struct sample){.stack = other_stack(), .counters = {HAS(level), {0}}})
        ->counters.value[level] = change;
}

/* A stack that was too small to be listed, and is small still, has its change in [other]. */
static void subtract(struct selection *narrowed, const struct reading *then, bool wants_remainder)
{
    g_autoptr(GHashTable) levels = g_hash_table_new(NULL, NULL);
    int64_t remainder = -then->unlisted_bytes;

    FOR_EACH (struct level, level, then->levels) {
        g_hash_table_insert(levels, GSIZE_TO_POINTER(level->sample), level);
        remainder -= level->live_bytes;
    }
    FOR_EACH_POINTER (struct sample, sample, narrowed->samples) {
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
    if (narrowed->measured & HAS(LIVE_BYTES) && narrowed->measured & HAS(RESIDENT_BYTES))
        remainder = 0;
    if (remainder && wants_remainder && !then->is_excerpt)
        add_remainder(narrowed, remainder);
    narrowed->window_ns -= then->time_ns;
    narrowed->window_error = then->most_unlisted;
    narrowed->window_anon_growth -= then->anon_growth;
    narrowed->window_lacks_anon = then->is_excerpt;
}

static void keep_to_window(struct selection *narrowed, int64_t last_us)
{
    const struct profile *profile = narrowed->profile;
    const struct reading *then = history_find(profile, profile->run.duration_ns - 1000 * last_us);

    narrowed->window_ns = MAX(profile->run.duration_ns, 1);
    narrowed->window_anon_growth = profile_anon_growth(profile);
    /* What is left over may belong to processes that are not shown. */
    if (then)
        subtract(narrowed, then, narrowed->samples->len == profile->data.samples->len);
    narrowed->has_interval &= ~HAS(LIVE_BYTES);
}

static void excuse_leaks(struct selection *narrowed, const struct view *view)
{
    FOR_EACH_POINTER (struct sample, sample, narrowed->samples) {
        int64_t *value = sample->counters.value;

        if ((value[LEAKED] || value[LEAKED_BYTES]) && view_excuses(view, sample)) {
            narrowed->excused_bytes += value[LEAKED_BYTES];
            value[LEAKED] = value[LEAKED_BYTES] = 0;
        }
    }
}

struct selection profile_narrow(const struct profile *profile, const struct view *view)
{
    bool is_split = view_has(view, KEY_HOLDER) && !profile->run.is_snapshot;

    if (!view->running && !view->last_us && !is_split && !(view->excuses && view->excuses->len))
        return select_all(profile);
    struct selection narrowed = select_none(profile);

    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples) {
        if (view_shows(view, sample) && is_split)
            sample_split(sample, narrowed.samples);
        else if (view_shows(view, sample))
            selection_add_copy(&narrowed, sample);
    }
    excuse_leaks(&narrowed, view);
    if (view->last_us)
        keep_to_window(&narrowed, view->last_us);
    return narrowed;
}
