/* A sample's live blocks, by what holds them. */
#pragma once

#include "profile/group.h"

#define HOLDER_UNREACHABLE "[unreachable]"
#define HOLDER_GARBAGE "[garbage]"
#define HOLDER_UNSETTLED "[unsettled]"
#define HOLDER_UNKNOWN "[unknown]"
#define HOLDER_OLDER "[older heap]"
#define HOLDER_ANONYMOUS "[anonymous]"
#define HOLDER_ALLOCATOR "[allocator]"
#define HOLDER_INTERPRETER "[interpreter]"

struct holding {
    const char *holder;
    struct counters counters;
};

/* The counters that can be divided by holder. */
unsigned holder_counters(bool is_snapshot);

void sample_add_holding(struct sample *sample, const struct holding *holding);
/* Gives the sample the counters that only a scan measures, from its holdings. */
void sample_total_holdings(struct sample *sample, unsigned measured);
/* For a sample that absorbs another. */
void sample_merge_holdings(struct sample *into, const struct sample *from);

/* Appends a copy of the sample for each of its holders, and one that has the rest of its counts. */
void sample_split(const struct sample *sample, GPtrArray *copies);
/* Whether one of the view's --excuse globs matches a frame or the type of the sample. */
bool view_excuses(const struct view *view, const struct sample *sample);
