/*
 * A stale pointer may be the shortest way to an array, and so give that array, with some of what
 * lies below, to the wrong holder. Such strays look like a second container of the rest. But the
 * holder of the rest points to the array too.
 */
#pragma once

#include "graph/trace.h"

/*
 * `crossing` has a bit for each native block that points to another holder's. Returns the strays
 * among these blocks, each with the holder that it was taken from.
 */
GHashTable *strays_find(const struct trace *trace, const uint8_t *crossing);
