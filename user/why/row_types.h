/* The one type that says what a row keeps. */
#pragma once

#include "profile/profile.h"

/* For each row of the profile's survey. */
void row_types_choose(struct profile *profile);
