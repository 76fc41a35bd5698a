/* What a size did over the looks of a watch. */
#pragma once

#include "containers.h"

enum trend {
    TREND_LEVEL,    /* or it shrank */
    TREND_GROWING,  /* through the whole watch, smoothly or in steps */
    TREND_SWINGING, /* it fell in between, as a saw-tooth does */
    TREND_SLOWING,  /* as a cache that fills does */
    TREND_LEVELLED, /* it grew, and then stood still */
    TREND_SUDDEN,   /* it grew at one time, or there were too few looks to tell */
};

/* Both are arrays of int64_t, of one length. Less growth than `least` is none. */
enum trend trend_of(const GArray *times, const GArray *sizes, int64_t least);
