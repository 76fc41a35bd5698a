/* Live bytes over time, thinned so that a run of any length takes the same room. */
#pragma once

#include "containers.h"

struct profile;

struct moment {
    int64_t time_ns;
    int64_t live_bytes;
};

/* Adds the live bytes as of duration_ns, and any new peak, to the timeline, which is thinned. */
void profile_add_moment(struct profile *profile, int64_t live_bytes, int64_t peak_time_ns,
                        bool last);
