/* What the uprobes' hits have cost. The map `costs` has one for each CPU. */
#pragma once

#include <linux/types.h>

#define TIMED_HIT_INTERVAL 61 /* prime, so that it does not fall in step with the target */

struct cost {
    __u64 hits;
    __u64 timed_hits;
    __u64 timed_ns;
    __u64 stepped_hits;
};
