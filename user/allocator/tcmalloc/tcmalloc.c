/* gperftools' tcmalloc, and Google's later one. */
#include "allocator/allocator.h"
#include "profile/profile.h"

const struct allocator tcmalloc_allocator = {
    .name = "tcmalloc",
    .marks = {"tc_malloc", "TCMallocInternalMalloc"},
    .pool_marks = {"tc_malloc"},
    .library = "libtcmalloc",
    .trait = TRAIT_OTHER_MALLOC,
    .prefixes = {"tc_"},
    .wrappers = "tc_new\\w*",
};
