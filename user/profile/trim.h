/* Keeps a profile's size bounded while processes come and go. */
#pragma once

#include "profile/profile.h"

/* Merges the smallest samples of ended processes until at most `limit` are left, and the oldest of
 * their GC figures. */
void profile_trim(struct profile *profile, guint limit);
