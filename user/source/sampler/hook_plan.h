/* Which of a file's functions get hooks, and of what kind. */
#pragma once

#include "source/sampler/stubs.h"

struct hook_plan {
    GArray *stubs;       /* struct stub; those of frees come first */
    GPtrArray *unhooked; /* the names of the functions that free unseen */
    GPtrArray *missed;   /* likewise of those that allocate */
};

/* False if the file has no allocator of its own. Else the caller frees the three arrays. */
bool plan_hooks(struct binary *binary, struct hook_plan *plan);
