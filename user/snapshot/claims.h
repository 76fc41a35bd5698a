/* The order in which roots claim blocks, which decides the holder of one that several reach. */
#pragma once

#include "snapshot/scan.h"

/* These come in this order. `objects` is the object reader's state, or NULL. */
void claims_named(struct scan *scan, void *objects);
void claims_unnamed(struct scan *scan);
void claims_rest(struct scan *scan, uint32_t label);
/* Once every block is claimed. */
void claims_name_holders(struct scan *scan);
int64_t claims_unclaimed_bytes(const struct scan *scan);
