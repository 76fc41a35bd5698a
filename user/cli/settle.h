/* What follows from the options once all are parsed: defaults, conflicts and the plan. */
#pragma once

#include "cli/options.h"

bool settle_profile(struct options *options, GError **error);
bool settle_snapshot(struct options *options, GError **error);
bool settle_why(struct options *options, GError **error);
