/* One process of a profile, as a profile of its own. It borrows from the whole one. */
#pragma once

#include "profile/profile.h"

struct profile *profile_excerpt(const struct profile *whole, struct profile_process *process);
void excerpt_free(struct profile *excerpt);
