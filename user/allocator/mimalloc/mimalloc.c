#include "allocator/finder.h"
#include "allocator/mimalloc/heap.h"
#include "binary/elf/symbols.h"
#include "profile/profile.h"

/* Beside its forms of the standard functions. Most come with each heap and each suffix. */
static const struct heap_function own_functions[] = {
    {HEAP_MALLOC, {{1}}, .name = "zalloc"},
    {HEAP_MALLOC, {{1}}, .name = "umalloc"},
    {HEAP_MALLOC, {{1}}, .name = "uzalloc"},
    {HEAP_CALLOC, {{2, 1}}, .name = "mallocn"},
    {HEAP_CALLOC, {{2, 1}}, .name = "ucalloc"},
    {HEAP_REALLOC, {{2, 1}}, .name = "rezalloc"},
    {HEAP_REALLOC, {{2, 1}}, .name = "urealloc"},
    {HEAP_REALLOC, {{2, 1}}, .name = "expand"},
    {HEAP_REALLOC, {{2, 1}}, .name = "_expand"},
    {HEAP_REALLOC, {{3, 1, 2}}, .name = "reallocn"},
    {HEAP_REALLOC, {{3, 1, 2}}, .name = "recalloc"},
    {HEAP_REALLOC, {{3, 1, 2}}, .name = "aligned_recalloc"},
    {HEAP_REALLOC, {{3, 1, 2}}, .name = "aligned_offset_recalloc"},
    {HEAP_MALLOC, {{1}}, THROWS, .name = "alloc_new"},
    {HEAP_CALLOC, {{2, 1}}, THROWS, .name = "alloc_new_n"},
    {HEAP_FREE, {{1}}, .name = "free_size"},
    {HEAP_FREE, {{1}}, .name = "ufree"},
    {HEAP_FREE, {{1}}, .name = "cfree"},
    {0},
};

/* These come with no heap: mi_heap_new makes one. */
static const struct heap_function new_functions[] = {
    {HEAP_MALLOC, {{1}}, THROWS, .name = "new"},
    {HEAP_MALLOC, {{1}}, THROWS, .name = "new_nothrow"},
    {HEAP_MALLOC, {{1}}, THROWS, .name = "new_aligned_nothrow"},
    {HEAP_CALLOC, {{2, 1}}, THROWS, .name = "new_n"},
    {HEAP_REALLOC, {{2, 1}}, THROWS, .name = "new_realloc"},
    {HEAP_REALLOC, {{3, 1, 2}}, THROWS, .name = "new_reallocn"},
    {0},
};

/* The C library's duplicators call malloc, but mimalloc's have a copy of malloc inlined. */
static const struct heap_function duplicators[] = {
    {HEAP_STRDUP, {{1}}, .name = "strdup"},
    {HEAP_STRDUP, {{1, 2}}, .name = "strndup"},
    {HEAP_STRDUP, {{1}}, .name = "mbsdup"},
    {0},
};

static const struct stand_in_rule stand_ins[] = {
    {"mi_new", "mi_malloc", {{1}}},
    {"mi_new_nothrow", "mi_malloc", {{1}}},
    {"mi_new_aligned", "mi_malloc_aligned", {{1, 2}}},
    {"mi_new_aligned_nothrow", "mi_malloc_aligned", {{1, 2}}},
    {"mi_new_n", "mi_mallocn", {{1, 2}}},
    {"mi_heap_alloc_new", "mi_heap_malloc", {{1, 2}}},
    {"mi_heap_alloc_new_n", "mi_heap_mallocn", {{1, 2, 3}}},
    {"mi_theap_alloc_new", "mi_theap_malloc", {{1, 2}}},
    {"mi_theap_alloc_new_n", "mi_theap_mallocn", {{1, 2, 3}}},
    {0},
};

static void add_copy(const struct function_finder *finder, const char *prefix)
{
    static const char *const heaps[] = {"mi_", "mi_heap_", "mi_theap_"};
    static const char *const suffixes[] = {"", "_small", "_aligned", "_aligned_at"};

    for (size_t h = 0; h < G_N_ELEMENTS(heaps); h++) {
        g_autofree char *start = g_strconcat(prefix, heaps[h], NULL);
        bool takes_heap = h > 0;

        for (size_t s = 0; s < G_N_ELEMENTS(suffixes); s++) {
            finder_add(finder, standard_functions, start, suffixes[s], takes_heap);
            finder_add(finder, own_functions, start, suffixes[s], takes_heap);
            if (!takes_heap)
                finder_add(finder, new_functions, start, suffixes[s], 0);
        }
        finder_add(finder, duplicators, start, "", takes_heap);
    }
    finder_add_stand_ins(finder, stand_ins, prefix, true);
}

static void find_functions(const struct allocator *self G_GNUC_UNUSED,
                           struct function_finder *finder)
{
    g_autoptr(GPtrArray) prefixes = finder_prefixes(finder, "mi_free");

    if (prefixes->len == 0 && binary_function(finder->binary, "mi_malloc"))
        add_copy(finder, "");
    /* One underscore alone marks mimalloc's internal functions. */
    FOR_EACH_POINTER (const char, prefix, prefixes)
        if (!*prefix || (g_str_has_suffix(prefix, "_") && prefix[1]))
            add_copy(finder, prefix);
    if (!finder->replaces_malloc || !prefixes->len)
        return;
    finder_add(finder, duplicators, "", "", 0);
    finder_add_stand_ins(finder, operator_stand_ins, "", false);
}

const struct allocator mimalloc_allocator = {
    .name = "mimalloc",
    .marks = {"mi_malloc", "mi_malloc_aligned"},
    .pool_marks = {"mi_malloc"},
    .library = "libmimalloc",
    .trait = TRAIT_OTHER_MALLOC,
    .prefixes = {"mi_"},
    .find_functions = find_functions,
    .wrapper_prefix = "", /* `wrappers` has its forms of the standard names */
    .wrappers = "_?mi_\\w*(?:alloc|new|dup)\\w*",
    .walker = &mimalloc_walker,
};
