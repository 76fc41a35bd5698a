/* --sample: the probes in the library of user/lib/sampler. */
#pragma once

#include "source/source.h"

#define INJECTED_LIBRARY "liballocprof-inject.so"

/* Of any release. */
bool is_sampler(struct binary *binary);
/* Whether the file has the whole interface of lib/sampler/sites.h. No other gets probes. */
bool is_current_sampler(struct binary *binary);
/* Whether the file is the build that hooks lead to. */
bool is_injected_sampler(struct binary *binary);
/* Whether the loader has put a sampler before the image's allocator, which then needs no hooks. */
bool has_preloaded_sampler(const struct image *image);
bool has_outdated_sampler(const struct image *image);
/* What to say of such a process, after "it is". */
#define OUTDATED_SAMPLER "running an older sampling library; restart it with the current one"
/* The library's path, as LD_PRELOAD takes it; NULL on failure. */
const char *sampler_library(GError **error);
/* The path of the build that hooks lead to; NULL on failure. */
const char *sampler_injected_library(GError **error);
