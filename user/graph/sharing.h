/*
 * Which blocks more than one holder keeps. An object's references are sure. A native pointer may
 * be stale, or lead back to an owner, so it shares only what lies below it, and a large structure
 * only if there is more to show for that than one word.
 */
#pragma once

#include "graph/trace.h"

/* Once holders have names: sets NODE_SHARED on the blocks that another holder keeps too. */
void trace_sharing(struct trace *trace);
