/* Where coroutines are suspended. */
#pragma once

#include "runtime/python/snapshot/state.h"

/* For each generator or coroutine that has a frame. Adds to heap->scan->waits. */
void waits_add(struct python_heap *heap, uint64_t generator);
