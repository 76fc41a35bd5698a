/* Finds all the memory that glibc's accounts say it has. */
#pragma once

#include "allocator/glibc/state.h"

/* Gives the walk's sink the blocks in use of each arena, and those with a mapping of their own. */
void glibc_walk(struct walk *walk);
