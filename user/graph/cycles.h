/* Cycles of objects, found as a collector of reference counts would find them. */
#pragma once

#include "graph/trace.h"

/*
 * Claims the unclaimed objects whose references all come from each other, unless the collector
 * cannot see the cycle that keeps them. Until the roots have had their turn, ask for `is_strict`:
 * then an object with more edges than references is left alone, and no buffer's words count.
 * What can never be collected is sealed against every claim.
 */
void cycles_claim(struct trace *trace, uint32_t label, bool is_strict);
