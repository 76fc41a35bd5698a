/*
 * Each thread's registers and stack as they were at one moment. Frames that were pieced together
 * from two moments could give one function's variables to another.
 */
#pragma once

#include "binary/debug/expression.h"
#include "snapshot/scan.h"

struct stack_copy {
    struct copied_memory memory; /* from the stack pointer up */
    struct registers registers;
    bool is_main_thread;
};

/* A new array of struct stack_copy. A thread is left out if no such copy could be had. */
GArray *stack_copies_take(struct scan *scan);
