/* What sharing.c needs to know of an object beyond its node. */
#pragma once

#include "graph/trace.h"

enum object_mark {
    MARK_HELD_NATIVELY, /* it counts more references than objects have to it */
    MARK_LENDS,         /* it keeps what it refers to on behalf of their holders */
    MARK_COUNT
};

/* Before any object is claimed or marked. Sets MARK_HELD_NATIVELY. */
void object_marks_begin(struct trace *trace);
void object_set_mark(struct trace *trace, uint32_t node, enum object_mark mark);
bool object_has_mark(const struct trace *trace, uint32_t node, enum object_mark mark);
