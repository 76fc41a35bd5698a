/* What running processes hold now, as a profile whose stacks are paths of references. */
#pragma once

#include "error.h"
#include "profile/profile.h"

struct snapshot_request {
    const GArray *pids;
    bool children;
};

/* NULL on failure. */
struct profile *snapshot_take(const struct snapshot_request *request, GError **error);
