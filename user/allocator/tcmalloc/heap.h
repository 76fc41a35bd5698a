/* The heaps of gperftools' tcmalloc. */
#pragma once

#include "allocator/walker.h"

#define TCMALLOC_LIBRARY "libtcmalloc"

extern const struct heap_walker tcmalloc_walker;

/* The debugging build puts a header on each block, and keeps a list of all of them. */
bool tcmalloc_is_debugging(struct binary *binary);
