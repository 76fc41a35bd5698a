/* The resident memory of targets. */
#pragma once

#include "collect/parts.h"

struct resident_watch *resident_new(const struct parts *parts);
void resident_free(struct resident_watch *watch);
void resident_release_image(struct resident_watch *watch, const struct image *image);

/* The first reading of an image is its start. */
void resident_read(struct resident_watch *watch, const struct image *image);
/* Reads an image that has no reading yet. */
void resident_meet(struct resident_watch *watch, const struct image *image);
/* Reads an image if that is due. */
void resident_poll(struct resident_watch *watch, const struct image *image, bool last);
/* Begins every image anew: what the targets did while we attached is in no row. */
void resident_restart(struct resident_watch *watch);
/* The pages in a row of the image have changed. */
void resident_note_change(struct resident_watch *watch, const struct image *image);

/* Each of these makes an image's figures final. */
void resident_on_shutdown(struct resident_watch *watch, const struct image *image, bool is_held);
void resident_on_ending(struct resident_watch *watch, const struct image *image,
                        const struct ending_event *ending);
/* As profiling stops, so that these figures and the rows are of one moment. */
void resident_finish_all(struct resident_watch *watch);
