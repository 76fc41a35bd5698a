/* Caches values read from Julia's heap until the next collection, to save memory reads. */
#pragma once

#include "core/probe.h"
#include "julia/abi.h"

#define FACT_CACHE_BITS 13

/* One word holds a key's hash and its value, so that no entry is ever torn. */
static __u64 fact_cache[1 << FACT_CACHE_BITS];

/* Changes at each collection and each pause. 0 if no probe sees collections: nothing is cached. */
static __always_inline __u64 gc_cycle(const struct hit *hit)
{
    __u64 sweep = hit->process->inherited.julia.sweep;

    return sweep ? mix(sweep, (__u64)hit->thread->image << 32 | hit->control->pauses) : 0;
}

/* 0 if nothing is known about `address`. */
static __always_inline __u16 cached_fact(__u64 cycle, __u64 address)
{
    __u64 key = mix(cycle, address);
    __u64 entry = *(volatile __u64 *)&fact_cache[key >> (64 - FACT_CACHE_BITS)];

    return cycle && (entry ^ key << 16) >> 16 == 0 ? entry : 0;
}

static __always_inline __u16 cache_fact(__u64 cycle, __u64 address, __u16 value)
{
    __u64 key = mix(cycle, address);

    if (cycle)
        *(volatile __u64 *)&fact_cache[key >> (64 - FACT_CACHE_BITS)] = key << 16 | value;
    return value;
}

/* The row type for objects with this tag. */
static __always_inline __u64 type_id(__u64 cycle, __u64 tag)
{
    if (tag < JULIA_SMALL_TAG_END)
        return tag;
    __u64 hash = cached_fact(cycle, tag);

    if (!hash)
        hash = cache_fact(cycle, tag, read_word(tag + 8ULL * JULIA_TYPE_HASH));
    return JULIA_TYPE_ID(tag, hash);
}
