/* A profile as --running, --last, --by holder and --excuse show it. */
#pragma once

#include "profile/group.h"

/* To be released. */
struct selection profile_narrow(const struct profile *profile, const struct view *view);
