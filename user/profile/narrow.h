/* A profile as --running and --last show it. */
#pragma once

#include "profile/group.h"

/* It borrows from `profile`, and lasts only until that changes. */
struct profile *profile_narrow(const struct profile *profile, const struct view *view);
void narrowed_free(struct profile *narrowed);

typedef struct profile Narrowed;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Narrowed, narrowed_free)
