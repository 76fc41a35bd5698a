/*
 * Which blocks more than one holder keeps. An object's references are sure. A native pointer may
 * be stale, or lead back to an owner, so it shares only what lies below it, and a large structure
 * only if its count of owners, or other such pointers, bear that out.
 */
#pragma once

#include "graph/trace.h"
#include "target/memory/space.h"

/* Once holders have names: sets NODE_SHARED on the blocks that another holder keeps too. */
void trace_sharing(struct trace *trace, struct space *space);
