/* The heaps of all copies of mimalloc 2 and 3 in a process. */
#pragma once

#include "allocator/walker.h"

extern const struct heap_walker mimalloc_walker;
