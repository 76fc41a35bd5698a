/* Says in the profile what the run has cost, lost and missed so far. Sources add their own gaps. */
#pragma once

#include "collect/parts.h"

/* At the end of each poll. */
void accuracy_assess(const struct parts *parts, const struct ledger_totals *totals);
