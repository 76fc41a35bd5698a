/* pymalloc's own account of its pools: a table of the arenas that they are carved from. */
#pragma once

#include "snapshot/scan.h"

/* The bytes of the pools in use that are not in `covered`. Call it once malloc's blocks are nodes.
 */
int64_t python_arenas_missing(struct scan *scan);
