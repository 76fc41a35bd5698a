/* The blocks of jemalloc's base allocator, which hold its arenas, trees and extents' records. */
#pragma once

#include "allocator/walker.h"

/* Adds those of all copies to a set of ranges. Reads one page for each 2 MiB that is resident. */
void base_blocks_find(struct space *space, GArray *set);
