/* Sums a scan's blocks into samples, by path, type and size. */
#pragma once

#include "snapshot/scan.h"
#include "target/memory/page_sets.h"

/* `parents_blocks` is the block_list_of() the target that it was forked from; or NULL. */
void census_take(const struct scan *scan, const struct page_sets *pages,
                 const GByteArray *parents_blocks, struct profile *profile,
                 struct profile_process *process);
