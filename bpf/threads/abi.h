/* What the list of a process's threads shares with user space. */
#pragma once

#include "core/abi.h"

/* As of its last entry into the kernel. */
struct thread_state {
    __u64 stack_pointer;
    __u64 program_counter;
    __u64 thread_pointer;
    __u64 preserved[PRESERVED_REGISTER_COUNT];
    __u64 scratch[SCRATCH_REGISTER_COUNT];
    __u64 remapped_start, remapped_bytes; /* if it has yet to return from a successful mremap() */
    __u64 switches;                       /* how often it has left a processor */
    __u32 id;
    __u32 is_on_processor;
    __u32 is_running;      /* so these may be out of date */
    __u32 has_called_exit; /* so its scratch registers, and its stack below the pointer, are dead */
    char comm[COMM_LENGTH];
};

ASSERT_SIZE(struct thread_state, 80 + 8 * (PRESERVED_REGISTER_COUNT + SCRATCH_REGISTER_COUNT));
