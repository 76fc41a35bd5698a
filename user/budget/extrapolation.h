/*
 * Estimates total events from those seen in bursts.
 *
 * A burst gives each process's events per unit of its own work, probe cost excluded. That rate is
 * applied to the CPU time that the burst stands for. For a process that lives through several
 * pauses, the sum is then scaled to the CPU time that it really used in them, and corrected by its
 * ticks. Events counted while the probes stay attached count once.
 */
#pragma once

#include "budget/cpu_split.h"
#include "profile/profile.h"

struct extrapolation *extrapolation_new(void);
void extrapolation_free(struct extrapolation *extrapolation);

/* Adds CPU time that an image used, with its events either `counted` or not. */
void extrapolation_add_usage(struct extrapolation *extrapolation, uint32_t image, bool counted,
                             const struct split *split);
/* What the image did in a burst, which stands for `stands_for_ns` of its CPU time. */
void extrapolation_add_burst(struct extrapolation *extrapolation, uint32_t image,
                             const struct split *split, double stands_for_ns);
/* Rows that are read between these two calls belong to the burst. */
void extrapolation_weigh_burst(struct extrapolation *extrapolation);
void extrapolation_end_burst(struct extrapolation *extrapolation);

/* Replaces a row's observed counts with estimates, which never decrease until they are final. */
void extrapolate_row(struct extrapolation *extrapolation, uint32_t image, uint64_t key,
                     struct counters *counters);
void extrapolate_lost(const struct extrapolation *extrapolation, struct counters *counters);
/* The image's next estimates are final. */
void extrapolation_conclude(struct extrapolation *extrapolation, uint32_t image);

typedef bool image_test(const void *data, uint32_t image);

/* Keeps only the totals of the images that are gone. */
void extrapolation_forget(struct extrapolation *extrapolation, image_test *is_gone,
                          const void *data);

void extrapolation_intervals(const struct extrapolation *extrapolation, struct counters totals,
                             struct quality *quality);
/* Whether probe cost swamps the work between events, which skews shares however long the run. */
bool extrapolation_is_too_dense(const struct extrapolation *extrapolation);
