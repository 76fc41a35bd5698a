/* The counters of a growing profile at one moment, to tell later what has happened since.
 * What ended processes left is not live here. */
#pragma once

#include "profile/selection.h"

/* The checkpoints in use, which trimming must keep right. Each enters and leaves by itself. */
typedef GPtrArray Checkpoints;

struct checkpoint {
    int64_t time_ns; /* into the profile */
    struct counters totals;

    GArray *counters;      /* struct counters */
    GHashTable *positions; /* a sample's serial -> its position there, from 1 */
    Checkpoints *in_use;
};

struct checkpoint *checkpoint_take(const struct profile *profile, Checkpoints *in_use);
void checkpoint_free(struct checkpoint *checkpoint);
/* Tells the checkpoints that one sample is being added to another. */
void checkpoints_merge(const Checkpoints *in_use, const struct sample *from,
                       const struct sample *into);
/* All 0 for a sample that came later, or if `checkpoint` is NULL. */
struct counters checkpoint_counters(const struct checkpoint *checkpoint,
                                    const struct sample *sample);

/* `now` less `before`. A count of events stays at 0 where its estimate was revised downwards. */
struct counters counters_since(struct counters now, struct counters before);

/* What `profile` has gained; with NULL, since its start. To be released. */
struct selection change_since(const struct checkpoint *checkpoint, const struct profile *profile);
