/* What --max-overhead keeps in the core's structs; see bpf/parts.h. */
#pragma once

#include <linux/types.h>

/* A process's work from a wake-up to a sleep. */
struct busy_period {
    __s64 ns; /* of CPU time so far; negative if a burst was in the period */
    __s64 last_ns;
    __u64 is_held_up; /* the thread that ran last is waiting for a CPU, a lock or a disk */
};

struct metered_hit {
    __u64 pc, ended;
};

struct row_listing {
    __u32 generation; /* the last one in which the row was put on burst_control.touched */
};

struct budget_config {
    __u32 is_metered; /* if not, the maps of budget/maps.h do not exist */
};
