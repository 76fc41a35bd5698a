/*
 * A family is many native blocks that point to the start of one parent, which reaches them through
 * such blocks alone. A stale word may lead into their list in fewer steps than the parent does.
 */
#pragma once

#include "graph/trace.h"

/* Before the trace's offers are taken: gives each family to the root that is offered its parent. */
void families_claim(struct trace *trace);
