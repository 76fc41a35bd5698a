/* Reads what gc.get_stats() returns. Plain C, for the probes and for user space alike. */
#pragma once

#include "python/abi.h"

typedef bool memory_reader(const void *memory, __u64 address, void *to, __u32 size);

/* `seconds`, the time spent, may be NULL. It is left alone before 3.15. */
static inline __attribute__((always_inline)) bool
read_gc_stats(const struct python_layout *layout, __u64 interpreter,
              struct gc_counts counts[GENERATIONS], double *seconds, memory_reader *read,
              const void *memory)
{
    __u64 stats = interpreter + layout->interp_gc_stats, ring = 0;

    if (!layout->has_gc_rings)
        return read(memory, stats, counts, GENERATIONS * sizeof(*counts));
    if (!read(memory, stats, &ring, sizeof(ring)))
        return false;
    for (int i = 0; i < GENERATIONS; i++) {
        __u64 entries = i ? layout->old_ring_entries : layout->young_ring_entries;
        __u64 end = ring + layout->ring_entry_bytes * entries;
        __u8 newest = 0;

        if (!read(memory, end, &newest, sizeof(newest)))
            return false;
        __u64 entry = ring + (__u64)layout->ring_entry_bytes * newest;

        if (!read(memory, entry + layout->ring_entry_counts, &counts[i], sizeof(*counts)) ||
            (seconds &&
             !read(memory, entry + layout->ring_entry_seconds, &seconds[i], sizeof(*seconds))))
            return false;
        ring = end + 8;
    }
    return true;
}
