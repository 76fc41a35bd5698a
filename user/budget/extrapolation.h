/*
 * From the events seen in bursts to all of them.
 *
 * Pauses have exponential lengths, so the moment at which one ends is a fair sample of it, whatever
 * made it begin. The burst that follows gives each process's events for a
 * unit of its own work, probes taken out; that rate stands for a pause of the mean length. For a
 * process that lives through several pauses, the sum is then scaled to the CPU time that it really
 * used in them. Events counted while the probes stay attached count once.
 */
#pragma once

#include "budget/cpu_split.h"
#include "profile/profile.h"

struct extrapolation *extrapolation_new(void);
void extrapolation_free(struct extrapolation *extrapolation);

/* What an image spent while its events were counted, or were not. */
void extrapolation_add_usage(struct extrapolation *extrapolation, uint32_t image, bool counted,
                             const struct split *split);
/* What is spent and read between these two is a burst's. */
void extrapolation_begin_burst(struct extrapolation *extrapolation, double length_ns,
                               double mean_pause_ns);
void extrapolation_end_burst(struct extrapolation *extrapolation);

/* Replaces what has been seen of a row with an estimate, which never falls until it is final. */
void extrapolate_row(struct extrapolation *extrapolation, uint32_t image, uint32_t row,
                     struct counters *counters);
void extrapolate_lost(const struct extrapolation *extrapolation, struct counters *counters);
/* The image's next estimates are final. */
void extrapolation_conclude(struct extrapolation *extrapolation, uint32_t image);
void extrapolation_forget(struct extrapolation *extrapolation, uint32_t image);

void extrapolation_intervals(const struct extrapolation *extrapolation, struct counters totals,
                             struct quality *quality);
/* Whether the work between events is lost in the probes' cost, which skews shares for good. */
bool extrapolation_is_too_dense(const struct extrapolation *extrapolation);
