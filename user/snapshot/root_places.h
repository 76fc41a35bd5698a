/* Where in a process's memory native roots can be. */
#pragma once

#include "probe/thread_list.h"
#include "snapshot/ranges.h"
#include "snapshot/space.h"

/* Visits the parts of the range that the process may have written pointers to. */
void visit_written(const struct space *space, struct range range, range_visitor *visit, void *data);
/* The part that is in use. Empty if the thread runs on a stack that the program made for itself. */
struct range stack_of(const GArray *stacks, const struct thread_state *thread);
/* Its thread-local variables, unless they are on that stack. */
struct range locals_of(const struct space *space, const GArray *stacks,
                       const struct thread_state *thread);
bool may_be_on_heap(const struct space *space, uint64_t word);
