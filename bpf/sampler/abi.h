/* What sampler.bpf.c shares with user/source/sampler.c. */
#pragma once

#include "core/abi.h"

/* The places of four operands: the first three as in union cookie, and the weight in bytes. */
DEFINE_COOKIE(sampler_cookie, __u8 follows_frees; __u8 weight_place; __u8 place[3]; __u8 unused);

/* Of the numbers of blocks that the picks stand for. */
struct pick_variance {
    __u64 allocs, frees;
};

ASSERT_SIZE(struct pick_variance, 16);
