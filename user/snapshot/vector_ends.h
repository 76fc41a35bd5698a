/*
 * A vector is three pointers: to its block, into it, and to its end. Where blocks have no headers,
 * that end is the start of a neighbour, which the vector does not hold.
 */
#pragma once

#include "snapshot/scan.h"

/* Whether one block has just these bounds. If so, notes its neighbour. */
bool vector_ends_at(struct scan *scan, uint64_t start, uint64_t end);

static inline bool ends_vector(struct scan *scan, uint64_t start, uint64_t middle, uint64_t end)
{
    return start >= PAGE_BYTES && start < end && start <= middle && middle <= end &&
           vector_ends_at(scan, start, end);
}

/*
 * A buffer, a place in it and the next buffer look just the same. So once all roots have had their
 * turn, a neighbour that is left goes to the holder of the vector's block, and is not called lost.
 */
void vector_ends_claim(struct scan *scan);
