/* A process that shares our memory and descriptors, for a few system calls. */
#pragma once

#include <sys/types.h>

/* Returns when the child has ended, with its PID, or -1. The child stays a zombie until reaped. */
pid_t brief_child_run(int (*work)(void *), void *argument);
void brief_child_reap(pid_t child);
