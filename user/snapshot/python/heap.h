/* The objects of CPython 3.11 to 3.15, read from outside. */
#pragma once

#include "snapshot/scan.h"

/* NULL unless the process has an interpreter that we can read. Sets scan->python_*. */
struct python_heap *python_find(struct scan *scan);
void python_free(struct python_heap *heap);

/* Tells which of the graph's blocks are objects, gives them edges, and adds those it lacked. */
void python_read_objects(struct python_heap *heap);
/* Claims what modules and running frames hold. */
void python_claim(struct python_heap *heap);
