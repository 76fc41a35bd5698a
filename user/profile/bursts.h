/* What a profile that has been exact loses when counting begins to pause. */
#pragma once

#include "profile/group.h"

/* Drops every figure and warning that needs frees or whole calls. */
void profile_turn_to_bursts(struct profile *profile);
/* The live view may have been sorted by one of those figures. */
void view_fit_to_bursts(struct view *view, const struct profile *profile);
