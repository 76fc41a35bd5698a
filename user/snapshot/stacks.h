/* Where threads have their stacks. One mapping may hold several, and their guards too. */
#pragma once

#include "target/memory/files.h"

struct thread_stack {
    struct range range;
    uint64_t record; /* the C library's, which the thread pointer has; 0 if it is not known */
    bool has_ended;  /* its thread returned, so only the record counts */
};

/* A new array, by address. `threads` has a struct thread_state for each that is known to live. */
GArray *stacks_list(struct space *space, const GArray *files, const GArray *threads);
const struct thread_stack *stack_at(const GArray *stacks, uint64_t address);
