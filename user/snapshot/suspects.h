/*
 * Blocks that nothing was seen to point to. A process that runs moves pointers past us, so it takes
 * several looks to be sure: a lost block stays lost, and does not change.
 */
#pragma once

#include "snapshot/scan.h"

struct suspects {
    GArray *all;   /* NULL before the first look */
    guint cleared; /* by the last look, which found a pointer to each */
    int quiet_looks, quiet_looks_needed;
};

/* Keeps those that this look confirms. Returns whether another look is needed. */
bool suspects_update(struct suspects *suspects, struct scan *scan);
/* After the last look: claims the blocks that are no suspects as [unsettled]. Frees the list. */
void suspects_finish(struct suspects *suspects, struct scan *scan);
