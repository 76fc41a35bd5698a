/* --inject: which processes get the sampler, and when. */
#pragma once

#include "collect/parts.h"

/*
 * For the processes that were adopted and scanned; it queues them for another scan. It fails if one
 * that -p names is refused.
 */
bool injection_start(const struct parts *parts, GError **error);
/* For new programs, and for files that were loaded later. */
void injection_poll(const struct parts *parts, struct image *image);
