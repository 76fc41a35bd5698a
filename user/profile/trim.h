/* Keeps a profile's size bounded while processes come and go. */
#pragma once

#include "profile/checkpoint.h"

struct trim_rules {
    guint limit;                    /* of the samples of ended processes */
    GHashTable *spared;             /* the ended processes that stay whole; may be NULL */
    const Checkpoints *checkpoints; /* may be NULL */
};

/* Merges the smallest samples of ended processes, and the oldest of their GC figures. */
void profile_trim(struct profile *profile, struct trim_rules rules);
