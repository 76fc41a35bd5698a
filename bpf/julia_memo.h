/* Small facts about Julia's heap that hold until its next collection, to spare reads of memory. */
#pragma once

#include "abi_julia.h"
#include "probe.h"

#define MEMO_BITS 13

/* One word holds a question's hash and its answer, so that no entry is ever torn. */
static __u64 memos[1 << MEMO_BITS];

/* 0 where no probe tells of collections. Nor does any between bursts. */
static __always_inline __u64 heap_era(const struct hit *hit)
{
    __u64 sweep = hit->process->setting[JULIA_SWEEP];

    return sweep ? mix(sweep, (__u64)hit->thread->image << 32 | hit->control->burst) : 0;
}

/* 0 if nothing is known about `address`. */
static __always_inline __u16 recall(__u64 era, __u64 address)
{
    __u64 question = mix(era, address);
    __u64 memo = *(volatile __u64 *)&memos[question >> (64 - MEMO_BITS)];

    return era && (memo ^ question << 16) >> 16 == 0 ? memo : 0;
}

static __always_inline __u16 remember(__u64 era, __u64 address, __u16 answer)
{
    __u64 question = mix(era, address);

    if (era)
        *(volatile __u64 *)&memos[question >> (64 - MEMO_BITS)] = question << 16 | answer;
    return answer;
}

/* What a row has as the type of objects with this tag. */
static __always_inline __u64 type_id(__u64 era, __u64 tag)
{
    if (tag < JULIA_SMALL_TAG_END)
        return tag;
    __u64 hash = recall(era, tag);

    if (!hash)
        hash = remember(era, tag, read_word(tag + 8ULL * JULIA_TYPE_HASH));
    return JULIA_TYPE_ID(tag, hash);
}
