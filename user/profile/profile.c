#include "profile/profile.h"

#include "profile/calls.h"
#include "profile/history.h"
#include "profile/survey.h"

struct profile *profile_new(void)
{
    struct profile *profile = NEW(struct profile, .run.start_ms = g_get_real_time() / 1000,
                                  .data.processes = g_ptr_array_new_with_free_func(process_free),
                                  .data.samples = g_ptr_array_new_with_free_func(sample_free),
                                  .data.gc = g_ptr_array_new_with_free_func(gc_figures_free),
                                  .data.calls = g_ptr_array_new_with_free_func(calls_free),
                                  .data.timeline = ARRAY_OF(struct moment),
                                  .data.history = g_ptr_array_new_with_free_func(reading_free));

    profile->quality.diagnostics = g_ptr_array_new_with_free_func(g_free);
    name_tables_init(&profile->names);
    return profile;
}

void profile_free(struct profile *profile)
{
    if (!profile)
        return;
    g_ptr_array_unref(profile->data.processes);
    g_ptr_array_unref(profile->data.samples);
    g_ptr_array_unref(profile->data.gc);
    g_ptr_array_unref(profile->data.calls);
    g_array_unref(profile->data.timeline);
    g_ptr_array_unref(profile->data.history);
    g_ptr_array_unref(profile->quality.diagnostics);
    g_clear_pointer(&profile->survey, survey_free);
    name_tables_release(&profile->names);
    g_free(profile);
}

bool profile_is_sampled(const struct profile *profile)
{
    return profile->quality.method == METHOD_SAMPLING;
}

struct counters profile_totals(const struct profile *profile)
{
    return samples_sum(profile->data.samples, profile->data.measured, profile->data.peak_bytes);
}
