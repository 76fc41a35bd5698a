/* /proc/PID/pagemap: which pages are in memory, at no cost for those that are only reserved. */
#pragma once

#include "target/memory/mappings.h"

#define PAGE_IS_PRESENT (1ULL << 63)
#define PAGE_IS_SWAPPED (1ULL << 62)
#define PAGE_IS_FILE (1ULL << 61)
#define PAGE_IS_MARKER (3ULL << 57) /* of a guard or of userfaultfd; such an entry is "swapped" */
#define PAGE_IS_EXCLUSIVE (1ULL << 56)
#define PAGE_FRAME(entry) ((entry) & ((1ULL << 55) - 1)) /* 0 without CAP_SYS_ADMIN */

/* One entry for each page from `address` on. */
bool pagemap_read(int pagemap, uint64_t address, uint64_t *entries, size_t count);
/* The first address of the range that is in memory or swapped, or its end. False before Linux 6.7.
 */
bool pagemap_seek(int pagemap, struct range range, uint64_t *address);
/* For kernels that cannot seek: a new set of ranges, outside which the mapping has no page. */
GArray *pagemap_occupied(int pagemap, const struct vma *mapping);
