/* The heaps of all copies of mimalloc 2 and 3 in a process. */
#pragma once

#include "allocator/allocator.h"
#include "allocator/walker.h"

extern const struct allocator mimalloc_allocator;
extern const struct heap_walker mimalloc_walker;
