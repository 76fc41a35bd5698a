/* What the interpreter keeps for a module that has no variable for it, such as atexit. */
#pragma once

#include "runtime/python/snapshot/state.h"

/* These add to heap->registered. The first also adds stale words to `covered`, unsorted. */
void registries_list(struct python_heap *heap, uint64_t interpreter);
void registries_list_signal_handlers(struct python_heap *heap);
