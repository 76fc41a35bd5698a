/* --sample: the probes in the library of user/lib/sampler. */
#pragma once

#include "source/source.h"

/* Of any release. */
bool is_sampler(struct binary *binary);
/* Whether the file has the whole interface of lib/sampler/sites.h. No other gets probes. */
bool is_current_sampler(struct binary *binary);
bool has_outdated_sampler(const struct image *image);
/* What to say of such a process, after "it is". */
#define OUTDATED_SAMPLER "running an older sampling library; restart it with the current one"
/* Whether the file is a program whose calls of its allocator go through no slot. */
bool has_linked_allocator(struct module *module);
/* The library's path, as LD_PRELOAD takes it; NULL on failure. */
const char *sampler_library(GError **error);
/* The path of the build for --inject; NULL on failure. */
const char *sampler_injected_library(GError **error);
