/* gperftools' tcmalloc, and Google's later one. */
#include "allocator/finder.h"
#include "allocator/tcmalloc/heap.h"
#include "profile/profile.h"

/* The operators are aliases of these. */
static const struct stand_in_rule stand_ins[] = {
    {"new", "malloc", {{1}}},
    {"newarray", "malloc", {{1}}},
    {"new_nothrow", "malloc", {{1}}},
    {"newarray_nothrow", "malloc", {{1}}},
    {"new_aligned", "memalign", {{2, 1}}},
    {"newarray_aligned", "memalign", {{2, 1}}},
    {"new_aligned_nothrow", "memalign", {{2, 1}}},
    {"newarray_aligned_nothrow", "memalign", {{2, 1}}},
    {0},
};

static void find_functions(const struct allocator *self, struct function_finder *finder)
{
    find_under_usual_prefixes(self, finder);
    /* The debugging build aborts if a block from malloc is deleted. */
    if (!tcmalloc_is_debugging(finder->binary))
        finder_add_stand_ins(finder, stand_ins, "tc_", true);
}

const struct allocator tcmalloc_allocator = {
    .name = "tcmalloc",
    .marks = {"tc_malloc", "TCMallocInternalMalloc"},
    .pool_marks = {"tc_malloc"},
    .library = TCMALLOC_LIBRARY,
    .trait = TRAIT_OTHER_MALLOC,
    .prefixes = {"tc_"},
    .find_functions = find_functions,
    .wrappers = "tc_new\\w*",
    .walker = &tcmalloc_walker,
};
