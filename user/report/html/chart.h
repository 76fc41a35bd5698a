/* The regions that held the most at some time, for the chart. */
#pragma once

#include <jansson.h>

#include "profile/group.h"

/* [[region, [[nanoseconds, live bytes], ...]], ...] */
json_t *encode_curves(const struct profile *profile, const struct view *view);
