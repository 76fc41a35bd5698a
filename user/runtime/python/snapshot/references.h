/* The references of one object. */
#pragma once

#include "runtime/python/snapshot/types.h"

struct object {
    struct python_heap *heap;
    struct python_type *type;
    uint64_t address;
    uint64_t size;        /* from `address` to the end of its block */
    const uint8_t *bytes; /* a copy of its start, which its header precedes */
    uint64_t copied;
    bool is_torn; /* a table of its could not be read */
};

/* Adds an edge to the graph for each. */
void add_references(struct object *object);
