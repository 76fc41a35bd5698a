/* Lists a process's blocks, from its allocators and from a profile, and accounts for its memory. */
#pragma once

#include "snapshot/scan.h"

/* Adds the nodes, and sets `covered` and `areas`. */
void blocks_list(struct scan *scan);
/* Adds to `covered` the blocks outside the heaps that were walked. */
void blocks_cover(struct scan *scan);
/* Claims what glibc's blocks point to that were made after blocks_list(). */
void blocks_claim_from_newer(struct scan *scan, uint32_t label);
