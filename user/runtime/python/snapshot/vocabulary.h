/*
 * The names that occur in the program's code. The keys of a namespace may be the program's data, as
 * after self.__dict__.update(row), so no other attribute is named. Nor is any other key of a dict.
 */
#pragma once

#include "runtime/python/snapshot/state.h"

/* Each notes the names that a code object uses, or those in the files of the program's modules. */
void vocabulary_add_code(struct python_heap *heap, uint64_t code);
void vocabulary_add_sources(struct python_heap *heap);
/* Notes the strings among the constants of code that runs in one of the program's own modules. */
void vocabulary_add_constants(struct python_heap *heap, uint64_t code, uint64_t globals);

/* A new copy of the str's text if the program's own code has that as a literal; else NULL. */
char *vocabulary_literal(const struct python_heap *heap, uint64_t string);
/* Whether the code has the name of this attribute. */
bool code_uses(struct python_heap *heap, uint64_t code, uint32_t label);
