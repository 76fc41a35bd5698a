/* Frees the frames, functions and names that nothing uses any more, so that a long run levels off.
 */
#pragma once

#include "profile/profile.h"

/* What is still pointed to. A part that keeps such a pointer from one poll to the next adds it. */
typedef GHashTable InUse;

/* Any may be NULL. */
void use_name(InUse *in_use, const char *name);
void use_function(InUse *in_use, const struct function *function);
void use_frame(InUse *in_use, const struct frame *frame);

/* Whether so many have been added to the `used` that were last left that it is worth the walk. */
bool profile_may_have_unused(const struct profile *profile, guint used, guint least);
/* Adds what the profile itself uses, and frees the rest. Returns how many are left. */
guint profile_free_unused(struct profile *profile, InUse *in_use);
