/* The frames in a copy of a stack, and whose code each runs. */
#pragma once

#include "binary/unwind/callers.h"
#include "snapshot/stack_copies.h"

struct stack_frame {
    struct loaded_file *file;
    uint64_t address; /* in the file, of the instruction that it is at */
    struct frame_state state;
    uint64_t saved_at[DWARF_REGISTER_COUNT]; /* as in struct unwound */
    char *function; /* its name or its address; NULL for the C library's and a runtime's */
    bool is_main;
};

/* A new array of struct stack_frame, the outermost first. It needs the copy. */
GArray *frames_unwind(struct scan *scan, const struct stack_copy *copy);
/* By its demangled name: whether a function belongs to the standard library of its language. */
bool is_runtime_function(const char *name);
