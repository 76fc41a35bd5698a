/* The order in which Python's roots claim objects. */
#pragma once

#include "runtime/python/snapshot/state.h"

void python_roots_claim(struct python_heap *heap, struct trace *trace);
