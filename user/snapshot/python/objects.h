/* Tells objects from other blocks, and gives them their edges. */
#pragma once

#include "snapshot/python/state.h"

void objects_read_listed(struct python_heap *heap);
/* Reads those that have turned up since, and those that they lead to. */
void objects_read_pending(struct python_heap *heap);
