/* What is measured of an image, in bursts or between them. */
#pragma once

#include "core/cost.h"

/* When the threads that are running are counted. */
enum look {
    BEFORE_ATTACHING,
    AFTER_ATTACHING,
    LOOKS /* only count them */
};

struct cpu_usage {
    __u64 cpu_ns;
    /* Reads, writes and hits on cold sites: marks of progress, in bursts and between them. */
    __u64 ticks;
    __u64 other_ticks;          /* of those, the ones of threads other than `found_task` */
    __u64 found_task;           /* one that was running as the burst began */
    __u32 found_running[LOOKS]; /* how many were */
    /* Busy periods, from a wake-up to a sleep, that no burst touched. */
    __u64 period_ns;
    __u64 regular_ns, regular_count; /* those that were about as long as the one before */
    struct cost cost;
    /* Traps timed by a second probe just after an emulated or a stepped site. */
    __u64 timed_traps[2];
    __u64 trap_time_ns[2];
};
