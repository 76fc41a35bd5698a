/* jemalloc's own records, which point to the first block of each slab and to each large one. */
#pragma once

#include "snapshot/space.h"

/* Adds them to `covered`, a set of ranges. */
void jemalloc_cover_records(struct space *space, GArray *covered);
