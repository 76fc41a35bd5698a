/* Names for what dicts keep under keys that the program's code spells out. */
#pragma once

#include "runtime/python/snapshot/state.h"

/* Follows attributes and such keys from what is claimed, as far as they alone lead. */
void keys_spread_names(struct python_heap *heap, struct trace *trace);
