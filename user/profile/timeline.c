#include "profile/timeline.h"

#include "profile/profile.h"

#define MAX_MOMENTS 1024

/* Keeps the higher of each two, so that the peak stays. */
static void thin(GArray *timeline)
{
    struct moment *moments = (struct moment *)timeline->data;

    for (size_t i = 0; i < MAX_MOMENTS / 2; i++)
        moments[i] = moments[2 * i + (moments[2 * i + 1].live_bytes >= moments[2 * i].live_bytes)];
    g_array_set_size(timeline, MAX_MOMENTS / 2);
}

static int64_t last_time(const GArray *timeline)
{
    return timeline->len ? g_array_index(timeline, struct moment, timeline->len - 1).time_ns : -1;
}

static void append(GArray *timeline, struct moment moment)
{
    if (timeline->len == MAX_MOMENTS)
        thin(timeline);
    moment.time_ns = MAX(moment.time_ns, last_time(timeline) + 1);
    g_array_append_val(timeline, moment);
}

void profile_add_moment(struct profile *profile, int64_t live_bytes, int64_t peak_time_ns,
                        bool last)
{
    GArray *timeline = profile->data.timeline;
    int64_t now = profile->run.duration_ns, peak = profile->data.peak_bytes, highest = 0;

    if (!(profile->data.measured & HAS(level_of(profile->data.measured))) ||
        (!last && now - last_time(timeline) < now / MAX_MOMENTS))
        return;
    FOR_EACH (struct moment, moment, timeline) {
        moment->live_bytes = MIN(moment->live_bytes, peak);
        highest = MAX(highest, moment->live_bytes);
    }
    if (peak > MAX(highest, live_bytes))
        append(timeline, (struct moment){MIN(peak_time_ns, now - 1), peak});
    append(timeline, (struct moment){now, MIN(live_bytes, peak)});
}
