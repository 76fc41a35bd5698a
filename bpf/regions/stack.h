/* Open calls, and the samples that they become. */
#pragma once

#include "core/ledger.h"
#include "regions/abi.h"

HASH_MAP(regions, __u64, struct region, MAX_REGIONS);
HASH_MAP(open_calls, struct stack_key, struct open_call, MAX_OPEN_CALLS);
HASH_MAP(call_buckets, struct bucket_key, struct bucket_count, MAX_BUCKETS);

/* How many begins and ends were dropped because `regions` was full. */
ARRAY_MAP(regions_refused, __u64, 1);

/* `blank` is the initial value of a new region. */
static __always_inline struct region *get_region(__u64 key, const struct region *blank)
{
    struct region *region = bpf_map_lookup_elem(&regions, &key);
    __u32 zero = 0;
    __u64 *refused;

    if (region)
        return region;
    bpf_map_update_elem(&regions, &key, blank, BPF_NOEXIST);
    region = bpf_map_lookup_elem(&regions, &key);
    if (!region && (refused = bpf_map_lookup_elem(&regions_refused, &zero)))
        __sync_fetch_and_add(refused, 1);
    return region;
}

/* With a weight of 0 it only makes the bucket. False if there is no room. */
__noinline int add_to_bucket(__u64 region, __u64 measure, __s64 value, __s64 weight)
{
    struct bucket_key key = {region, bucket_of(value), measure};
    struct bucket_count *bucket = bpf_map_lookup_elem(&call_buckets, &key);

    if (!bucket) {
        struct bucket_count empty = {0, value};

        bpf_map_update_elem(&call_buckets, &key, &empty, BPF_NOEXIST);
        bucket = bpf_map_lookup_elem(&call_buckets, &key);
    }
    if (bucket && weight) {
        __sync_fetch_and_add(&bucket->count, weight);
        if (value > bucket->highest)
            raise_peak(&bucket->highest, value);
    }
    return bucket != NULL;
}

struct sample {
    __s64 value[MEASURE_COUNT];
};

/* Creates all the buckets before adding to any, so a sample is recorded fully or not at all. */
__noinline int add_sample(__u64 key, struct sample *sample)
{
    struct region *region = bpf_map_lookup_elem(&regions, &key);

    if (!region || !sample)
        return 0;
    for (int i = 0; i < MEASURE_COUNT; i++) {
        if (sample->value[i] && !add_to_bucket(key, i, sample->value[i], 0)) {
            __sync_fetch_and_add(&region->lost, 1);
            return 0;
        }
    }
    for (int i = 0; i < MEASURE_COUNT; i++)
        if (sample->value[i])
            add_to_bucket(key, i, sample->value[i], 1);
    __sync_fetch_and_add(&region->samples, 1);
    return 0;
}

/* The sums of a thread or a process, which are followed by its struct region_peaks. */
struct sums {
    __s64 tally[TALLY_COUNT];
    struct region_peaks peaks;
};

/* Hands the highest level so far to every stack, so that a new call can follow its own. */
__noinline int restart_peak(struct sums *sums)
{
    if (!sums)
        return 0;
    for (int i = 0; i < PEAK_SLOTS; i++)
        raise_peak(&sums->peaks.highest[i], sums->tally[TALLY_PEAK_BYTES]);
    sums->tally[TALLY_PEAK_BYTES] = sums->tally[TALLY_LIVE_BYTES];
    return 0;
}

__noinline __u32 take_peak_slot(struct sums *sums)
{
    for (int i = 0; sums && i < PEAK_SLOTS; i++)
        if (!sums->peaks.is_used[i] && !__sync_val_compare_and_swap(&sums->peaks.is_used[i], 0, 1))
            return i;
    return PEAK_SLOTS;
}

/* NULL if the call has no slot. */
static __always_inline __s64 *highest_of(struct sums *sums, const struct open_call *call)
{
    __u64 slot = call->peak_slot;

    if (slot >= PEAK_SLOTS)
        return NULL;
    barrier_var(slot);
    return &sums->peaks.highest[slot % PEAK_SLOTS];
}

static __always_inline void release_peak_slot(struct sums *sums, const struct open_call *call)
{
    __u64 slot = call->peak_slot;

    if (slot >= PEAK_SLOTS)
        return;
    barrier_var(slot);
    sums->peaks.is_used[slot % PEAK_SLOTS] = 0;
}

static __always_inline void finish_call(const struct open_call *call, struct sums *sums,
                                        __s64 allocs_elsewhere)
{
    struct region *region = bpf_map_lookup_elem(&regions, &call->region);
    const __s64 *highest = highest_of(sums, call);
    __s64 peak = sums->tally[TALLY_PEAK_BYTES];
    struct sample sample;

    if (!region)
        return;
    for (int i = 0; i < TALLY_COUNT; i++)
        sample.value[i] = sums->tally[i] - call->tally[i];
    sample.value[MEASURE_LIVE] = sample.value[TALLY_ALLOCS] - sample.value[TALLY_FREES];
    sample.value[TALLY_PEAK_BYTES] =
        highest ? (*highest > peak ? *highest : peak) - call->tally[TALLY_LIVE_BYTES] : 0;
    if (!highest)
        __sync_fetch_and_add(&region->without_peak, 1);
    if (allocs_elsewhere != call->allocs_elsewhere)
        __sync_fetch_and_add(&region->allocs_elsewhere, allocs_elsewhere - call->allocs_elsewhere);
    add_sample(call->region, &sample);
}

static __always_inline struct open_call *call_at(struct stack_key *key, __u32 level)
{
    key->level = level;
    return bpf_map_lookup_elem(&open_calls, key);
}

static __always_inline bool push_call(struct stack_key *key, struct open_call *call,
                                      struct sums *sums)
{
    struct open_call *top = call_at(key, 0);

    if (top) {
        key->level = call->below = top->below + 1;
        if (bpf_map_update_elem(&open_calls, key, top, BPF_ANY)) {
            top->unrecorded++;
            return false;
        }
    }
    restart_peak(sums);
    __builtin_memcpy(call->tally, sums->tally, sizeof(call->tally));
    call->peak_slot = top ? top->peak_slot : take_peak_slot(sums);

    __s64 *highest = highest_of(sums, call);

    if (highest) {
        call->tally[TALLY_PEAK_BYTES] = *highest;
        *highest = call->tally[TALLY_LIVE_BYTES];
    }
    if (top) {
        *top = *call;
    } else if (bpf_map_update_elem(&open_calls, key, call, BPF_NOEXIST)) {
        release_peak_slot(sums, call);
        return false;
    }
    return true;
}

static __always_inline void pop_call(struct stack_key *key, struct open_call *top,
                                     struct sums *sums)
{
    struct open_call *next = top->below ? call_at(key, top->below) : NULL;

    if (next) {
        __s64 *highest = highest_of(sums, top);

        if (highest && top->tally[TALLY_PEAK_BYTES] > *highest)
            *highest = top->tally[TALLY_PEAK_BYTES];
        *top = *next;
    } else {
        release_peak_slot(sums, top);
        key->level = 0;
    }
    bpf_map_delete_elem(&open_calls, key);
}
