/* From the stacks that made a row to the lines of the program's own code. */
#pragma once

#include "profile/group.h"

/* Fills in the makers of each row of the profile's survey. */
void makers_choose(const struct profile *profile, const struct view *view);
