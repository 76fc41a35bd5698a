/* Lists a process's blocks, from its allocators and from a profile, and accounts for its memory. */
#pragma once

#include "snapshot/scan.h"

/* Adds the nodes, and sets `covered` and `areas`. `objects` is the object reader's, or NULL. */
void blocks_list(struct scan *scan, void *objects);
/* Adds to `covered` the blocks outside the heaps that were walked. */
void blocks_cover(struct scan *scan);
/* A new array of the native blocks made since, as ranges. Adds their heaps to `covered`. */
GArray *blocks_list_newer(struct scan *scan);
