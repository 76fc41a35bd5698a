/* The maps of --max-overhead (BUDGET_MAPS). Only code under IS_METERED may name them. */
#pragma once

#include "budget/abi.h"
#include "core/maps.h"

#define IS_METERED (config.parts.budget.is_metered)

struct runner {
    __u64 task;
    __u64 pid;
};

/* The time slice that a CPU is in: who runs, and since when. It fills a cache line. */
struct slice {
    __u64 since;
    __u64 io_calls; /* the thread's count then */
    struct runner runner;
    struct runner preempted; /* by this one; or zeros */
    __u64 padding[2];
};

DEFINE_MAP(burst_control, BPF_MAP_TYPE_ARRAY, BPF_F_MMAPABLE, __u32, struct burst_control, 1);
HASH_MAP(meters, __u32, struct meter, 1 << 12); /* by image */
ARRAY_MAP(slices, struct slice, 1);             /* by CPU */

static __always_inline struct burst_control *get_burst_control(void)
{
    __u32 zero = 0;

    return bpf_map_lookup_elem(&burst_control, &zero);
}
