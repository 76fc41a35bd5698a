/* A trace takes its nodes in batches, so that their misses in the cache overlap. */
#pragma once

#include "graph/trace.h"

#define TRACE_BATCH 32

/* Prefetches what it takes to follow the nodes' edges. */
void batch_fetch(const struct trace *trace, const uint32_t *nodes, guint count);
/* Moves the top of `peers` into a batch, and returns how many that is. */
guint batch_take_peers(struct trace *trace, uint32_t *batch);
