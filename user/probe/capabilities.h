/* The capabilities that take the place of root. docs/install.md has them as a table. */
#pragma once

#include <sys/types.h>

#include "error.h"

/* That we may load BPF programs, which every mode needs. */
bool check_privilege(GError **error);
/* That we may look into that process, or into every process if `pid` is 0. */
bool check_access(pid_t pid, GError **error);
/* Whether we may attach uprobes as perf events, the only way without multi-links. */
bool may_use_perf_uprobes(void);
/* A new array of constant strings: what else cannot be done, each for want of one capability. */
GPtrArray *missing_abilities(void);
