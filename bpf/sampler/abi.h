/* What sampler.bpf.c shares with user/source/sampler.c. */
#pragma once

#include "core/abi.h"

/* The places of the operands: three as in union cookie, the weight in bytes, and the window. */
DEFINE_COOKIE(sampler_cookie, __u8 follows_frees; __u8 weight_place; __u8 place[3];
              __u8 window_place);

#define WINDOW_UNIT 1024 /* bytes; so that products of weights do not overflow */

/* Sums of products of the weights of two picks: see windows.h. */
struct pairs {
    __s64 blocks, units;
};

struct pick_variance {
    __u64 allocs, frees; /* of the numbers of blocks that the picks stand for */
    struct pairs pairs, live_pairs;
    __s64 window_bytes, live_window_bytes; /* that the picks from windows stand for */
};

ASSERT_SIZE(struct pick_variance, 64);
