/*
 * The memory that is left under the limits of the control groups that we share with a target. Past
 * such a limit, the kernel would throttle or kill the target for what we took.
 */
#pragma once

#include <sys/types.h>

#include "error.h"

/* The domain of a refusal. Its code is an exit status, as any error's is. */
#define HEADROOM_ERROR g_quark_from_static_string("allocprof-headroom")

/* NULL if no shared group has a limit. The functions below take that too. */
struct headroom *headroom_open(pid_t target);
/* From the texts of /proc/self/mountinfo, and of /proc/PID/cgroup for us and for the target. */
struct headroom *headroom_find(const char *mounts, const char *our_groups,
                               const char *target_groups);
void headroom_free(struct headroom *headroom);

/*
 * Whether we may take `bytes` more. A margin covers what we take in the next 10 ms or so. After one
 * refusal, all calls fail. `error` may be NULL.
 */
bool headroom_check(struct headroom *headroom, int64_t bytes, GError **error);
/* Likewise, just once. */
bool headroom_check_for(pid_t target, int64_t bytes, GError **error);
