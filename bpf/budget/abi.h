/* What the programs behind --max-overhead share with user/probe/meters.c. */
#pragma once

#include "budget/cpu_usage.h"
#include "core/abi.h"

/* Only hot sites are detached between bursts. */
enum site_group {
    COLD_SITES,
    HOT_SITES,
    SITE_GROUPS
};

#define SITE_HOT SITE_FOR_HOOKS /* in cookie.flags */
#define SITE_SLOTS 4096         /* sites are told apart by their offset in a page */
#define MAX_TOUCHED_ROWS 4096

/* A timing probe is `distance` bytes after the site whose trap it times. */
DEFINE_COOKIE(timing_cookie, __s16 distance; __u8 site_is_stepped; __u8 unused[3]);

/* As struct control, this is mapped into user space, where only user/probe touches it. */
struct burst_control {
    __u32 generation[SITE_GROUPS]; /* added to epochs, so that links being closed do not count */
    __u32 trap_ns[2];              /* what a hit costs beyond its handler: emulated, stepped */

    /* Written by probes, so kept off the cache line above. */
    __u64 padding[6];
    __s64 allowance_ns;    /* each hit takes its cost off; EVENT_WAKE_UP comes at 0 */
    __u64 switching_ns;    /* the cost of hits on hot sites that were being attached or detached */
    __u64 cpu_ns;          /* of all targets in this burst */
    __u64 whole_period_ns; /* if not 0, a sleep after so much CPU time ends the burst */
    __u64 site_ns[SITE_GROUPS][SITE_SLOTS];
    __u64 touched_count;
    __u64 touched[MAX_TOUCHED_ROWS]; /* keys of the rows that this generation has added to */
};

/* One for each image that ran since user space last took them out. */
struct meter {
    struct cpu_usage while_enabled[2];
};

ASSERT_SIZE(struct burst_control, 98408);
ASSERT_SIZE(struct meter, 256);
