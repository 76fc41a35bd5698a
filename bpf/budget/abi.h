/* What clock.bpf.c shares with user/probe/meters.c. */
#pragma once

#include "core/abi.h"

/* A timing probe is `distance` bytes after the site whose trap it times. */
DEFINE_COOKIE(timing_cookie, __s16 distance; __u8 site_is_stepped; __u8 unused[3]);
