/* What only the processor's own code can tell of a thread. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* The system call that a thread in a ptrace stop is in, or -1. */
long thread_system_call(pid_t tid);
/* Whether a thread in a ptrace stop has a thread pointer, as any C library sets one up. */
bool thread_has_pointer(pid_t tid);
/* Whether the processor checks the thread's returns against a second stack, or soon may. */
bool thread_may_have_shadow_stack(pid_t tid);
