/* One process of a profile, as a profile of its own that can be narrowed and saved. */
#pragma once

#include "profile/profile.h"

/* The excerpt uses the names of `whole`: call profile_free() on it before `whole` changes. */
struct profile *profile_excerpt(const struct profile *whole, const struct profile_process *process);
