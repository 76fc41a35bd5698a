#include "target/memory/overlap.h"

static void move_to(struct overlap *overlap, uint64_t address)
{
    const GArray *set = overlap->set;

    overlap->near = (struct range){0, UINT64_MAX};
    overlap->is_member = false;
    if (!set || !set->len)
        return;
    const struct range *first = (const struct range *)set->data;
    const struct range *below = last_starting_by(set, address), *above = below ? below + 1 : first;

    if (below && address < below->end) {
        overlap->near = *below;
        overlap->is_member = true;
        return;
    }
    if (below)
        overlap->near.start = below->end;
    if (above < first + set->len)
        overlap->near.end = above->start;
}

int64_t overlap_seek(struct overlap *overlap, struct range range)
{
    int64_t bytes = 0;

    for (uint64_t at = range.start; at < range.end; at = overlap->near.end) {
        if (at < overlap->near.start || at >= overlap->near.end)
            move_to(overlap, at);
        if (overlap->is_member)
            bytes += (int64_t)(MIN(range.end, overlap->near.end) - at);
    }
    return bytes;
}
