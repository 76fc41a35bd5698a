/* From the kernel's regions and buckets to profile->calls. */
#pragma once

#include "source/regions/functions.h"

/* Replaces profile->calls. `functions` names the regions with a number, from 1. */
void read_histograms(const struct context *context, const GPtrArray *functions);
