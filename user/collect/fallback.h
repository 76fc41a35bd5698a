/* The end of exactness, in a run that is exact only until its budget's first pause. */
#pragma once

#include "collect/parts.h"

bool fallback_is_due(const struct parts *parts);
/* Goes on as a run in bursts, and says why. The events so far must have been drained. */
void fallback_begin(struct parts *parts);
