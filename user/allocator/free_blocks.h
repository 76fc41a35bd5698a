/* The free blocks that a slab's own record may count as in use: those on lists and in caches. */
#pragma once

#include "allocator/walker.h"

/* Returns false if no place begins at `address`, or if the place was marked already. */
bool slab_mark_free(struct slab *slab, uint64_t address);
uint64_t slab_count_free(const struct slab *slab);
/*
 * Marks the blocks of a list that stays within the slab, and whose links are their first words.
 * Returns false if the list left the slab or ran into itself, as one that changes meanwhile may.
 */
bool slab_mark_list(struct slab *slab, struct space *space, uint64_t head);

/* `cached` is an array of uint64_t, the addresses of blocks in any slab. */
void cached_add(GArray *cached, uint64_t address);
/* Adds at most `most` blocks of such a list. Returns false if the list did not end by then. */
bool cached_add_list(GArray *cached, struct space *space, uint64_t head, uint64_t most);
/* The array must be sorted after adding to it, and before the two functions below. */
void cached_sort(GArray *cached);
bool cached_contains(const GArray *cached, uint64_t address);
void slab_mark_cached(struct slab *slab, const GArray *cached);
