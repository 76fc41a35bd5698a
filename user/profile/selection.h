/*
 * What a report shows of a profile: all its samples, some of them, or figures worked out from them.
 * A selection borrows from its profile, and lasts only until the profile changes.
 */
#pragma once

#include "profile/profile.h"

struct selection {
    const struct profile *profile;
    GPtrArray *samples;
    bool owns_samples;
    unsigned measured;     /* the counters that the totals have even if no sample does */
    unsigned has_interval; /* those of the profile's intervals that hold for these totals */

    /* Under --last. */
    int64_t window_ns;    /* live_bytes and resident_bytes are the change in so long; or 0 */
    int64_t window_error; /* by which a stack's change may be off */
    int64_t window_anon_growth;
    bool window_lacks_anon;

    int64_t excused_bytes; /* of the leaks that --excuse leaves out */
};

/* These two need no release. `samples` are some of those of `wider`. */
struct selection select_all(const struct profile *profile);
struct selection select_part(const struct selection *wider, GPtrArray *samples);
/* select_all(), as an argument. */
#define ALL_OF(profile) ((const struct selection[]){select_all(profile)})

/* To be filled with samples of its own, which it frees with g_free(). */
struct selection select_none(const struct profile *profile);
struct sample *selection_add_copy(struct selection *selection, const struct sample *sample);
void selection_release(struct selection *selection);

typedef struct selection Selection;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Selection, selection_release)

struct counters selection_totals(const struct selection *selection);
/* How many events have a stack that was cut. */
int64_t selection_truncated(const struct selection *selection);
