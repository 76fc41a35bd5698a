/* --inject: which processes get the sampler, and when. */
#pragma once

#include "collect/parts.h"

/* Unless the plan injects the sampler, the other functions do nothing. */
struct injection *injection_new(const struct parts *parts);
void injection_free(struct injection *injection);
void injection_fork(struct injection *injection, const struct image *parent,
                    const struct image *child);
void injection_release_image(struct injection *injection, const struct image *image);

/*
 * For the processes that were adopted and scanned, which are then queued for another scan. Fails if
 * one that -p names is refused.
 */
bool injection_start(struct injection *injection, GError **error);
/* For new programs, and for files that were loaded later. */
void injection_poll(struct injection *injection, struct image *image);
