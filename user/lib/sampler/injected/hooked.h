/* The functions whose callers are sent to the injected library. */
#pragma once

#include "lib/sampler/new_forms.h"

/* clang-format off */
#define HOOKS(FORM)                                                                        \
    FORM(malloc) FORM(calloc) FORM(realloc) FORM(free) FORM(posix_memalign)                \
    FORM(aligned_alloc) FORM(memalign) FORM(valloc) FORM(pvalloc) FORM(reallocarray)       \
    FORM(strdup) FORM(strndup) FORM(free_sized) FORM(free_aligned_sized)                   \
    FORM(mallocx) FORM(rallocx) FORM(xallocx) FORM(dallocx) FORM(sdallocx)                 \
    NEWS(FORM) DELETES(FORM)
/* clang-format on */
