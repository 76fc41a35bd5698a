/* The resident memory of targets, and how they end. */
#pragma once

#include "collect/parts.h"

/* The first reading of an image is its start. */
void resident_read(const struct parts *parts, struct image *image);
/* Likewise, if it is due. */
void resident_poll(const struct parts *parts, struct image *image, bool last);
/* Takes its last reading, or keeps the one before if it has gone on meanwhile. */
void resident_finish(const struct parts *parts, struct image *image, bool is_held);
void resident_on_ending(const struct parts *parts, struct image *image,
                        const struct ending_event *ending);
