/* Sums a scan's blocks into samples, by path, type and size. */
#pragma once

#include "snapshot/scan.h"
#include "target/memory/page_sets.h"

void census_take(const struct scan *scan, const struct page_sets *pages, struct profile *profile,
                 struct profile_process *process);
