/* How many bytes of a range are in a set (ranges.h), for millions of ranges that come in order. */
#pragma once

#include "target/memory/ranges.h"

struct overlap {
    const GArray *set; /* NULL for an empty one */
    struct range near; /* the latest member of the set, or gap between two, that was looked at */
    bool is_member;
};

int64_t overlap_seek(struct overlap *overlap, struct range range);

static inline int64_t overlap_with(struct overlap *overlap, struct range range)
{
    if (range.start < overlap->near.start || range.end > overlap->near.end)
        return overlap_seek(overlap, range);
    return overlap->is_member ? (int64_t)(range.end - range.start) : 0;
}

static inline int64_t overlap_of(const GArray *set, struct range range)
{
    return overlap_seek(&(struct overlap){.set = set}, range);
}
