/* pymalloc's own account of its pools: a table of the arenas that they are carved from. */
#pragma once

#include "runtime/python/snapshot/state.h"

/* The bytes of the pools in use that are not in `covered`. Needs malloc's blocks as nodes. */
int64_t python_arenas_missing(const struct python_heap *heap);
