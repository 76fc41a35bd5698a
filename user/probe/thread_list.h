/* The threads of a process with their registers, read while they run on. It needs no probe. */
#pragma once

#include <sys/types.h>

#include "containers.h"
#include "threads/abi.h"

/* NULL if we may not load BPF programs. */
struct thread_lister *thread_lister_new(void);
void thread_lister_free(struct thread_lister *lister);
/* struct thread_state; without a `lister`, only the few registers that /proc has. */
GArray *thread_list(const struct thread_lister *lister, pid_t pid);
