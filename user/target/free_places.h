/* Places in a process that nothing uses. `mappings` are its struct vma, by address. */
#pragma once

#include "target/image.h"

/* `size` zero bytes of executable memory, past the end of a file's code or of the vDSO; or 0. */
uint64_t find_spare_code(const struct image *image, const GArray *mappings, size_t size);
/* Unmapped pages that a jump reaches from all of `code`, in no heap's or stack's way; or 0. */
uint64_t find_pages_near(const GArray *mappings, struct range code, size_t size);
