/* The native heaps of one process, whichever allocators they belong to. */
#pragma once

#include "allocator/allocator.h"
#include "allocator/walker.h"

/* Gives the sink the blocks in use of every heap that a walker finds. May refresh the space. */
struct heaps *heaps_walk(const GArray *files, struct heap_sink *sink);
void heaps_free(struct heaps *heaps);

/* Whether the file's name or symbols say that it has a copy of the allocator. */
bool allocator_is_used_in(const struct allocator *allocator, const struct space *space,
                          struct loaded_file *file);
bool heaps_any_walked(const struct heaps *heaps);
/* The name of an allocator in use that has no walker, or of which a copy failed its checks; or
 * NULL. */
const char *heaps_unwalked(const struct heaps *heaps);
/* The block in use that seems to start at `address` right now; empty if there is none. */
struct range heaps_block_at(const struct heaps *heaps, uint64_t address);
/* Whether the word at `address` is an allocator's key for a range of pages, and so no pointer. */
bool heaps_own_word(const struct heaps *heaps, uint64_t address);
