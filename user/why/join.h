/* From the looks of an investigation to its survey. */
#pragma once

#include "why/look.h"

/* Takes the profile out of the last of `looks`, and gives it a survey. */
struct profile *join_looks(const GPtrArray *looks, bool were_probed);
