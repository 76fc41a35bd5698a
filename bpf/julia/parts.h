/* What Julia keeps in the core's structs; see bpf/parts.h. */
#pragma once

#include <linux/types.h>

/* All but the last are addresses in the process, or 0. */
struct julia_settings {
    __u64 small_types;
    __u64 registry; /* of the pointer to the compiler's registry of code */
    __u64 gc_counters;
    __u64 heap_size;
    __u64 sweep; /* changes with each collection; 0 if no probe sees them */
};
