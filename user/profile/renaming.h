/* A binary may have another name in the next release, such as app-1.3 for app-1.2. */
#pragma once

#include "profile/profile.h"

/*
 * Gives each file that only `old` has the name of its likely successor in `new`, and says so.
 * Nothing may be added to `old` afterwards.
 */
void rename_like(struct profile *old, const struct profile *new);
