/* From the ledger's rows to the profile's samples, one for each. */
#pragma once

#include "collect/parts.h"

struct samples *samples_new(const struct parts *parts);
void samples_free(struct samples *samples);

/* `peak` is the total's as the image ended. The first call for an image counts. */
void samples_note_end(struct samples *samples, const struct image *image, int64_t peak);
void samples_release_image(struct samples *samples, const struct image *image);

/* Copies the counters of the rows that have a sample, and sets the new rows aside. */
void samples_read(struct samples *samples, bool only_touched);
/* Names the stacks and types of the new rows, and removes the rows of final images from the ledger.
 */
void samples_add_new(struct samples *samples);
/* If the image's perf map has grown, names the stacks that were waiting for that. */
void samples_learn_jit_names(struct samples *samples, struct image *image);
/* NULL if the row has none. */
struct sample *samples_find(const struct samples *samples, uint64_t row);
/* Sets the [lost] row, the count of lost events and the peak. */
void samples_set_totals(struct samples *samples, const struct ledger_totals *totals, bool last);
