/* Walks the heaps of jemalloc 5.2 and 5.3, which are found by their shape alone. */
#pragma once

#include "allocator/heaps.h"

extern const struct allocator jemalloc_allocator;
extern const struct heap_walker jemalloc_walker;
