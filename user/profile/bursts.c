#include "profile/bursts.h"

/* Of those about the dropped figures, the ones that no poll takes back. */
static const enum diagnostic_kind void_warnings[] = {
    DIAG_FILTERED_PEAK, DIAG_APPROXIMATE_PEAK, DIAG_APPROXIMATE_LIVE, DIAG_REGION_NOT_FOLLOWED};

void profile_turn_to_bursts(struct profile *profile)
{
    struct measurements *data = &profile->data;

    profile->quality.method = METHOD_BURSTS;
    data->measured &= ~COUNTERS_BEYOND_BURSTS;
    FOR_EACH_POINTER (struct sample, sample, data->samples)
        counters_drop(&sample->counters, COUNTERS_BEYOND_BURSTS);
    FOR_EACH_POINTER (struct profile_process, process, data->processes)
        process->most_live_bytes = process->memory.older_frees = 0;
    data->peak_bytes = 0;
    g_array_set_size(data->timeline, 0);
    g_ptr_array_set_size(data->history, 0);
    g_ptr_array_set_size(data->calls, 0);
    for (size_t i = 0; i < G_N_ELEMENTS(void_warnings); i++)
        quality_drop(&profile->quality, void_warnings[i], ANY_PID);
}

void view_fit_to_bursts(struct view *view, const struct profile *profile)
{
    if (profile->quality.method == METHOD_BURSTS &&
        HAS(view->metric) & COUNTERS_BEYOND_BURSTS & ~profile->data.measured)
        view_set_metric(view, BYTES);
}
