/* What a report says when bursts fall short. */
#pragma once

#include "profile/profile.h"

/* The target loses `trap_share` of its time while the links close. */
void warn_of_slow_detach(struct quality *quality, guint links, double trap_share,
                         double max_overhead);
/* Judges by the intervals that `quality` has. */
void warn_of_rough_estimates(struct quality *quality, const struct profile *profile,
                             bool is_too_dense);
