#include "allocator/finder.h"
#include "allocator/jemalloc/heap.h"
#include "profile/profile.h"

static void find_functions(const struct allocator *self, struct function_finder *finder)
{
    g_autoptr(GPtrArray) prefixes = finder_prefixes(finder, "mallocx");

    find_under_usual_prefixes(self, finder);
    FOR_EACH_POINTER (const char, prefix, prefixes)
        if (!*prefix || g_str_has_suffix(prefix, "_"))
            finder_add(finder, standard_functions, prefix, "", 0);
    /* Redis 8 adds these to its copy, and calls no others. Their own arguments come last. */
    finder_add(finder, standard_functions, "je_", "_with_usize", 0);
    if (!prefixes->len)
        return;
    finder->has_own_heap = finder->found.takes_backtraces = true;
    finder_add_stand_ins(finder, operator_stand_ins, "", false);
}

const struct allocator jemalloc_allocator = {
    .name = "jemalloc",
    .marks = {"mallctl", "je_mallctl", "_rjem_malloc"},
    .pool_marks = {"mallocx", "je_mallocx", "_rjem_mallocx"},
    .library = "libjemalloc",
    .trait = TRAIT_OTHER_MALLOC,
    .prefixes = {"je_", "_rjem_"},
    .find_functions = find_functions,
    .slow_free = "je_free_default",
    .wrapper_prefix = "je_(?:[a-z]+_)?|rjem_",
    .wrappers = "\\w+_[mrx]allocx|je_\\w+_with_usize",
    .walker = &jemalloc_walker,
};
