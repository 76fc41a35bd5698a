/* The values of context variables count for the variable, whichever task or thread has them. */
#pragma once

#include "runtime/python/snapshot/references.h"

/* For a node of the tree in which a context has its variables and their values. */
void contexts_note_values(const struct object *object);
/* Claims the values of the variables that are claimed. */
void contexts_claim_values(struct python_heap *heap, struct trace *trace);
