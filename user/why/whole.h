/* Makes a snapshot's samples add up to the memory that its processes use. */
#pragma once

#include "profile/collected_heap.h"

/*
 * Adds a sample for each part that is no block. In the `forked` processes, what was copied from
 * the parent moves to a holder of its own.
 */
void whole_complete(struct profile *snapshot, GHashTable *forked);

/* Each returns a new string: the row of a block that has this holder in a snapshot; of a heap. */
char *whole_row_of_block(const char *holder, const struct collected_heap *heap, bool is_copied);
char *whole_row_of_heap(const struct collected_heap *heap);
