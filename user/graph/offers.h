/* Roots that wait for the next spread, as one that points into another's list gives way to that. */
#pragma once

#include "graph/trace.h"

struct offer {
    uint32_t node, label;
};

void offers_take(struct trace *trace);
