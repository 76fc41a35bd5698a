/* What the trace and sharing.c need to know of an object beyond its node. */
#pragma once

#include "graph/trace.h"

enum object_mark {
    MARK_HELD_NATIVELY, /* it counts more references than objects have to it */
    MARK_HELD_ONCE,     /* it counts one reference */
    MARK_ACCOUNTED,     /* sure references explain its count, so a guessed one is stale */
    MARK_LENDS,         /* it keeps what it refers to on behalf of their holders */
    MARK_COUNT
};

/* Before any object is claimed or marked. Sets the marks that follow from counts. */
void object_marks_begin(struct trace *trace);
void object_set_mark(struct trace *trace, uint32_t node, enum object_mark mark);
bool object_has_mark(const struct trace *trace, uint32_t node, enum object_mark mark);
