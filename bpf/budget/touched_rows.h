/* Lists the rows that a burst adds to, which spares user space a walk of the whole map. */
#pragma once

#include "budget/maps.h"

static __always_inline void list_touched_row(struct row *row, __u64 key)
{
    struct burst_control *burst = get_burst_control();

    if (!burst || row->parts.listing.generation == burst->generation[HOT_SITES])
        return;
    row->parts.listing.generation = burst->generation[HOT_SITES];

    __u64 index = __sync_fetch_and_add(&burst->touched_count, 1);

    barrier_var(index);
    if (index < MAX_TOUCHED_ROWS)
        burst->touched[index] = key;
}
