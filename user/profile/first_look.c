#include "profile/first_look.h"

#define NOTABLE_EXCESS (1 << 20)

static bool has_python_objects(const struct profile *profile)
{
    if (quality_count(&profile->quality, DIAG_UNSUPPORTED_RUNTIME))
        return false;
    FOR_EACH_POINTER (const struct profile_process, process, profile->data.processes)
        if (process->traits & TRAIT_PYTHON)
            return true;
    return false;
}

void first_look_keys(struct view *view, const struct profile *snapshot)
{
    if (view->key_count)
        return;
    view->has_default_keys = true;
    if (snapshot->data.processes->len > 1)
        view_add(view, KEY_PROCESS);
    view_add(view, KEY_TYPE);
    if (!has_python_objects(snapshot))
        view_add(view, KEY_SIZE);
}

/* The live bytes that are untouched, swapped out, or counted for another process; -1 if unknown. */
static int64_t excess_of(const struct profile *profile)
{
    struct counters totals = profile_totals(profile);

    return profile->run.is_snapshot && totals.measured & HAS(RESIDENT_BYTES)
               ? MAX(totals.value[LIVE_BYTES] - totals.value[RESIDENT_BYTES], 0)
               : -1;
}

void first_look_rank(struct view *view, const struct profile *profile, const struct profile *old)
{
    if (!view->has_default_metric)
        return;
    int64_t excess = excess_of(profile), old_excess = old ? excess_of(old) : 0;

    if (MIN(excess, old_excess) >= 0 && MAX(excess, old_excess) > NOTABLE_EXCESS)
        view->metric = RESIDENT_BYTES;
}

void first_look_add_holder(struct view *view)
{
    if (view->has_default_keys && view_has(view, KEY_SIZE))
        view_add(view, KEY_HOLDER);
}
