/* --sample: the probes in the library of user/lib/sampler. */
#pragma once

#include "source/source.h"

bool is_sampler(struct binary *binary);
/* The library's path, as LD_PRELOAD takes it; NULL on failure. */
const char *sampler_library(GError **error);
/* What a process without the library is, and what to do about it. */
const char *sampler_absence(bool is_dynamic);
