/*
 * In a running process, the only way to an old block may lead through a short-lived one, as in a
 * hash table whose new entries go in front. The short-lived block is in none of our lists.
 */
#pragma once

#include "snapshot/scan.h"

/* A word in a listed block that points into a heap, but to no listed block. */
struct detour {
    uint64_t address, word;
};

#define MAX_DETOURS (1 << 17)

/* Claims what those of `scan->detours` that have changed since lead to by now. */
void detours_claim(struct scan *scan, uint32_t label);
