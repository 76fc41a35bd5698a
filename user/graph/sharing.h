/* Which blocks more than one holder keeps. */
#pragma once

#include "graph/trace.h"

/* Once holders have names: sets NODE_SHARED on the objects that another holder reaches too. */
void trace_sharing(struct trace *trace);
