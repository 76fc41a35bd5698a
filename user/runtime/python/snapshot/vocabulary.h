/*
 * The names that occur in the program's code. The keys of a namespace may be the program's data, as
 * after self.__dict__.update(row), so no other attribute is named.
 */
#pragma once

#include "runtime/python/snapshot/state.h"

/* Each notes the names that a code object uses, or those in the files of the program's modules. */
void vocabulary_add_code(struct python_heap *heap, uint64_t code);
void vocabulary_add_sources(struct python_heap *heap);
