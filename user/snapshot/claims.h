/* The order in which roots claim blocks, which decides the holder of one that several reach. */
#pragma once

#include "snapshot/python/heap.h"

/* These come in this order. `python` may be NULL. */
void claims_named(struct scan *scan, struct python_heap *python);
void claims_unnamed(struct scan *scan, struct python_heap *python);
void claims_rest(struct scan *scan, uint32_t label);
/* Once every block is claimed. */
void claims_name_holders(struct scan *scan);
