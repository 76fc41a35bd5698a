/* All that the profiles of earlier releases need. Nothing else knows how they differ. */
#pragma once

#include "report/saved/reader.h"

/* What the parser leaves for a number that the file lacks and the upgrade supplies. */
#define NOT_SAVED INT64_MIN

/* For a profile that was read without a fault. */
void upgrade_profile(const struct reader *reader);
