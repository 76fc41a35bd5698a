/* What a block is to the structure that it belongs to, by its pointers alone. */
#pragma once

#include "snapshot/pointers.h"

/*
 * Whether `word` is the address of a block that holds others, and is neither a table nor a node of
 * a list or tree. Stale words mostly point to those, as code handles them all the time.
 */
bool is_head_of_structure(struct scan *scan, uint64_t word);
/* Whether an allocator would give the block at `word` for so many bytes. */
bool is_block_for(struct scan *scan, uint64_t word, uint64_t size);
