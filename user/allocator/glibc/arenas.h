/* glibc's own records: its arenas and its accounts. */
#pragma once

#include "allocator/glibc/state.h"

struct mapped_total {
    int64_t chunks, bytes;
};

/* Fills in the walk's arenas and keys. */
void arenas_find(struct walk *walk, const GArray *files);

uint64_t arena_top(const struct walk *walk, uint64_t arena);
/* The sum of the sizes of the arena's heaps. */
int64_t arena_size(const struct walk *walk, uint64_t arena);
uint64_t arena_end(const struct walk *walk, uint64_t arena);
bool arena_is_contiguous(const struct walk *walk, uint64_t arena);
/* Of the chunks that have a mapping of their own. False if the accounts were not found. */
bool arenas_count_mapped(const struct walk *walk, struct mapped_total *total);
/* glibc 2.43 adds a header to the mapped bytes at each mremap(). */
bool arenas_count_bytes_exactly(const struct walk *walk);
