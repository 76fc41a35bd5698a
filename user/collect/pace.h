/* How often the counters are polled: less often where a poll is dear, or would find nothing new. */
#pragma once

#include "collect/parts.h"

struct pace {
    gint64 next_look; /* at whether there is a backlog, or a poll is due */
    gint64 next_poll;
    gint64 level_until; /* rows are not read till then, unless the live bytes move */
    int64_t live_bytes; /* at the last poll */
};

enum poll_work {
    POLL_NOTHING,
    POLL_IMAGES, /* but not their rows */
    POLL_ALL
};

void pace_start(struct pace *pace);
/* When to call pace_choose() again, by the monotonic clock. */
gint64 pace_due(const struct pace *pace, const struct parts *parts);
enum poll_work pace_choose(struct pace *pace, const struct parts *parts, gint64 now);
/* After a poll that began at `start`. `repeated_us` is the part that each such poll does again. */
void pace_plan(struct pace *pace, const struct parts *parts, enum poll_work done, gint64 start,
               gint64 repeated_us);
