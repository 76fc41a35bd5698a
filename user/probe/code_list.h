/* The executable file mappings of a process, by address, as the kernel has them. */
#pragma once

#include <sys/types.h>

#include "probe/kernel.h"

/* A descriptor to close, or -1. The list is made as it is read, so a part costs only a part. */
int code_list_open(struct kernel *kernel, pid_t thread);
/* False at the end, and if the thread is gone. */
bool code_list_next(int list, struct code_mapping *mapping);
