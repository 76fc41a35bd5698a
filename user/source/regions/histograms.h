/* From the kernel's regions and buckets to profile->calls. */
#pragma once

#include "source/regions/functions.h"

/* Replaces profile->calls. `functions` has the names of the numbered regions, from number 1. */
void read_histograms(const struct context *context, const GPtrArray *functions);
