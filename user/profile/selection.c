#include "profile/selection.h"

struct selection select_all(const struct profile *profile)
{
    return (struct selection){.profile = profile,
                              .samples = profile->data.samples,
                              .measured = profile->data.measured,
                              .has_interval = profile->quality.has_interval};
}

struct selection select_part(const struct selection *wider, GPtrArray *samples)
{
    struct selection part = *wider;

    part.samples = samples;
    part.owns_samples = false;
    return part;
}

struct selection select_none(const struct profile *profile)
{
    struct selection selection = select_all(profile);

    selection.samples = g_ptr_array_new_with_free_func(g_free);
    selection.owns_samples = true;
    selection.measured = profile_totals(profile).measured;
    return selection;
}

struct sample *selection_add_copy(struct selection *selection, const struct sample *sample)
{
    struct sample *copy = g_memdup2(sample, sizeof(*sample));

    g_ptr_array_add(selection->samples, copy);
    return copy;
}

void selection_release(struct selection *selection)
{
    if (selection->owns_samples)
        g_ptr_array_unref(selection->samples);
}

struct counters selection_totals(const struct selection *selection)
{
    return samples_sum(selection->samples, selection->measured,
                       selection->profile->data.peak_bytes);
}

int64_t selection_truncated(const struct selection *selection)
{
    int64_t events = 0;

    FOR_EACH_POINTER (const struct sample, sample, selection->samples)
        if (sample->stack->truncated)
            events += counters_events(&sample->counters);
    return events;
}
