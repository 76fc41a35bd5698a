/* The chunks that are free though their neighbours do not say so: fast bins and threads' caches. */
#pragma once

#include "allocator/glibc/state.h"

/* Notes a word of the C library's variables, if it could be the key of the threads' caches. */
void caches_note_key(struct walk *walk, uint64_t word);
/* Notes the chunks in all arenas' fast bins, and the bins that are broken. */
void caches_note_fast_bins(struct walk *walk);
/*
 * Whether a chunk that its neighbours take to be in use is the program's. Counts damaged lists as
 * missing.
 */
bool caches_leave_in_use(struct walk *walk, uint64_t address, const struct chunk *chunk);
