/* Live bytes over time, thinned so that a run of any length takes the same room. */
#include "profile/profile.h"

#define MAX_MOMENTS 1024

void profile_add_moment(struct profile *profile, int64_t live_bytes, bool last)
{
    GArray *timeline = profile->timeline;
    struct moment now = {profile->duration_ns, live_bytes};
    int64_t previous =
        timeline->len ? g_array_index(timeline, struct moment, timeline->len - 1).time_ns : 0;

    if (!(profile->measured & HAS(LIVE_BYTES)) ||
        (!last && now.time_ns - previous < now.time_ns / MAX_MOMENTS))
        return;
    if (timeline->len == MAX_MOMENTS) {
        for (guint i = 0; i < MAX_MOMENTS / 2; i++)
            g_array_index(timeline, struct moment, i) =
                g_array_index(timeline, struct moment, 2 * i + 1);
        g_array_set_size(timeline, MAX_MOMENTS / 2);
    }
    g_array_append_val(timeline, now);
}
