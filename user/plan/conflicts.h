/* Options that cannot go together, and what they ask for that the plan does not measure. */
#pragma once

#include "plan/plan.h"
#include "profile/group.h"

/* What the rest of the command line needs of a run. */
struct demands {
    const struct view *view;
    const GArray *limits; /* struct limit */
    bool names_regions;
    bool names_pids;
    bool saves_victims; /* of the out-of-memory killer, to show what they held */
};

/* Whether bursts could not meet them. */
bool demands_need_exactness(const struct demands *demands, const struct wishes *wishes);

/* `plan` is what `wishes` resolved to. */
bool plan_check(const struct plan *plan, const struct wishes *wishes, const struct demands *demands,
                GError **error);
