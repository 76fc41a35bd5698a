/* The resident memory of targets, and how they end. */
#pragma once

#include "collect/parts.h"

/* The first reading of an image is its start. */
void resident_read(const struct parts *parts, struct image *image);
/* Likewise, if it is due. */
void resident_poll(const struct parts *parts, struct image *image, bool last);
/* Takes its last reading, or keeps the one before if it has gone on meanwhile. */
void resident_finish(const struct parts *parts, struct image *image, bool is_held);
/* As profiling stops, so that these figures and the rows are of one moment. */
void resident_finish_all(const struct parts *parts);
/* After a poll: hands on each victim of the out-of-memory killer whose rows are final. */
void resident_save_victims(const struct parts *parts);
void resident_on_ending(const struct parts *parts, struct image *image,
                        const struct ending_event *ending);
