/* For native blocks: the nearest of some handles that each points back to. */
#pragma once

#include "graph/graph.h"

/* A new array with 1 + that handle's node for each node, or 0. Objects are no handles. */
GArray *back_links_find(const struct graph *graph, const GArray *handles);
