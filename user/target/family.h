/* The processes that a user names, and their relatives. */
#pragma once

#include <sys/types.h>

#include "error.h"
#include "profile/quality.h"

/* Whether it is a running program, other than this one. */
bool check_pid(pid_t pid, GError **error);
bool check_pids(const GArray *pids, GError **error);
/* Such as the sudo between a profiled shell and us. */
bool is_our_ancestor(pid_t pid);
/* Warns of them, if there are any. `how` follows "N processes". */
void report_left_out(struct quality *quality, pid_t about, const GArray *pids, const char *how);
