/* What sampler.bpf.c shares with user/source/sampler.c. */
#pragma once

#include "core/abi.h"

/* The places of four operands: the first three as in union cookie, and the weight in bytes. */
DEFINE_COOKIE(sampler_cookie, __u8 follows_frees; __u8 weight_place; __u8 place[3]; __u8 unused);
