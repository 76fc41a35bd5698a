/* --sample: the probes in the library of user/lib/sampler. It stands in for every other runtime. */
#pragma once

#include "runtime/runtime.h"

extern const struct runtime sampler_runtime;

bool is_sampler(struct binary *binary);
/* The library's path, as LD_PRELOAD takes it; NULL on failure. */
const char *sampler_library(GError **error);
/* What a process without the library is, and what to do about it. */
const char *sampler_absence(bool is_dynamic);
