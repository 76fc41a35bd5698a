/* The seccomp filters of a process, from the kernel's own records. No thread is stopped. */
#pragma once

#include "probe/kernel.h"
#include "target/seccomp.h"

/* Those of every thread, for seccomp_judge(). NULL on failure; an error is a cause. */
GPtrArray *filter_list_read(struct kernel *kernel, pid_t pid, GError **error);
