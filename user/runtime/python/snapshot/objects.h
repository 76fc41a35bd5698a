/* Tells objects from other blocks, and gives them their edges. */
#pragma once

#include "runtime/python/snapshot/state.h"

void objects_read_listed(struct python_heap *heap);
/* The collector ignores the objects that gc.freeze() has set aside, and so what they refer to
 * stays. */
void objects_mark_frozen(struct python_heap *heap, uint64_t interpreter);
/* Reads the objects that have turned up since, and all that they lead to. */
void objects_read_pending(struct python_heap *heap);
