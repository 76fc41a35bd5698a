#include "source/heap/functions.h"

#include "binary/elf/symbols.h"

#define MAX_PREFIXES 16
#define THROWS true

/* Each table ends with an entry without a name. */
static const struct heap_function standard[] = {
    {HEAP_MALLOC, {{1}}, .name = "malloc"},
    {HEAP_CALLOC, {{2, 1}}, .name = "calloc"},
    {HEAP_REALLOC, {{2, 1}}, .name = "realloc"},
    {HEAP_REALLOC, {{3, 1, 2}}, .name = "reallocarray"},
    {HEAP_REALLOCF, {{2, 1}}, .name = "reallocf"},
    {HEAP_POSIX_MEMALIGN, {{3, 1}}, .name = "posix_memalign"},
    {HEAP_MALLOC, {{2}}, .name = "memalign"},
    {HEAP_MALLOC, {{2}}, .name = "aligned_alloc"},
    {HEAP_MALLOC, {{1}}, .name = "valloc"},
    {HEAP_MALLOC, {{1}}, .name = "pvalloc"},
    {HEAP_FREE, {{1}}, .name = "free"},
    {HEAP_FREE, {{1}}, .name = "free_sized"},
    {HEAP_FREE, {{1}}, .name = "free_aligned_sized"},

    {HEAP_MALLOC, {{1}}, .name = "mallocx"},
    {HEAP_REALLOC, {{2, 1}}, .name = "rallocx"},
    {HEAP_RESIZE, {{2, 1}}, .name = "xallocx"},
    {HEAP_FREE, {{1}}, .name = "dallocx"},
    {HEAP_FREE, {{1}}, .name = "sdallocx"},
    {0},
};

static const struct heap_function operators[] = {
    {HEAP_MALLOC, {{1}}, THROWS, "_Znwm"},
    {HEAP_MALLOC, {{1}}, THROWS, "_Znam"},
    {HEAP_MALLOC, {{1}}, THROWS, "_ZnwmRKSt9nothrow_t"},
    {HEAP_MALLOC, {{1}}, THROWS, "_ZnamRKSt9nothrow_t"},
    {HEAP_MALLOC, {{1}}, THROWS, "_ZnwmSt11align_val_t"},
    {HEAP_MALLOC, {{1}}, THROWS, "_ZnamSt11align_val_t"},
    {HEAP_MALLOC, {{1}}, THROWS, "_ZnwmSt11align_val_tRKSt9nothrow_t"},
    {HEAP_MALLOC, {{1}}, THROWS, "_ZnamSt11align_val_tRKSt9nothrow_t"},
    {HEAP_FREE, {{1}}, .name = "_ZdlPv"},
    {HEAP_FREE, {{1}}, .name = "_ZdaPv"},
    {HEAP_FREE, {{1}}, .name = "_ZdlPvm"},
    {HEAP_FREE, {{1}}, .name = "_ZdaPvm"},
    {HEAP_FREE, {{1}}, .name = "_ZdlPvRKSt9nothrow_t"},
    {HEAP_FREE, {{1}}, .name = "_ZdaPvRKSt9nothrow_t"},
    {HEAP_FREE, {{1}}, .name = "_ZdlPvSt11align_val_t"},
    {HEAP_FREE, {{1}}, .name = "_ZdaPvSt11align_val_t"},
    {HEAP_FREE, {{1}}, .name = "_ZdlPvmSt11align_val_t"},
    {HEAP_FREE, {{1}}, .name = "_ZdaPvmSt11align_val_t"},
    {HEAP_FREE, {{1}}, .name = "_ZdlPvSt11align_val_tRKSt9nothrow_t"},
    {HEAP_FREE, {{1}}, .name = "_ZdaPvSt11align_val_tRKSt9nothrow_t"},
    {0},
};

/* The C library's call malloc. mimalloc's have a copy of it inlined. */
static const struct heap_function duplicators[] = {
    {HEAP_STRDUP, {{1}}, .name = "strdup"},
    {HEAP_STRDUP, {{1, 2}}, .name = "strndup"},
    {HEAP_STRDUP, {{1}}, .name = "mbsdup"},
    {0},
};

/* mimalloc's own, beside its forms of those above. Most come with each heap and each suffix. */
static const struct heap_function mimalloc[] = {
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
    {HEAP_MALLOC, {{1}}, THROWS, "new"},
    {HEAP_MALLOC, {{1}}, THROWS, "new_nothrow"},
    {HEAP_MALLOC, {{1}}, THROWS, "new_aligned_nothrow"},
    {HEAP_MALLOC, {{1}}, THROWS, "alloc_new"},
    {HEAP_CALLOC, {{2, 1}}, THROWS, "new_n"},
    {HEAP_CALLOC, {{2, 1}}, THROWS, "alloc_new_n"},
    {HEAP_REALLOC, {{2, 1}}, THROWS, "new_realloc"},
    {HEAP_REALLOC, {{3, 1, 2}}, THROWS, "new_reallocn"},
    {HEAP_FREE, {{1}}, .name = "free_size"},
    {HEAP_FREE, {{1}}, .name = "ufree"},
    {HEAP_FREE, {{1}}, .name = "cfree"},
    {0},
};

struct finder {
    struct binary *binary;
    GHashTable *found;
};

/* With `skipped`, so many arguments come before those in the table. */
static void add_table(const struct finder *finder, const struct heap_function *table,
                      const char *prefix, const char *suffix, int skipped)
{
    for (; table->name; table++) {
        char name[256];

        g_snprintf(name, sizeof(name), "%s%s%s", prefix, table->name, suffix);
        const struct symbol *symbol = binary_symbol(finder->binary, name);
        void *address = symbol && symbol->type == STT_FUNC ? GSIZE_TO_POINTER(symbol->address) : 0;
        struct heap_function *function = g_hash_table_lookup(finder->found, address);

        /* mi_heap_new makes a heap. */
        if (!address || (skipped && g_str_has_prefix(table->name, "new")))
            continue;
        if (!function) {
            function = g_memdup2(table, sizeof(*table));
            function->name = symbol->name;
            for (int i = 0; i < 3 && function->arguments.position[i]; i++)
                function->arguments.position[i] += skipped;
            g_hash_table_insert(finder->found, address, function);
        }
        function->may_throw |= table->may_throw;
    }
}

static void add_mimalloc(const struct finder *finder, const char *prefix)
{
    static const char *const heaps[] = {"mi_", "mi_heap_", "mi_theap_"};
    static const char *const suffixes[] = {"", "_small", "_aligned", "_aligned_at"};

    for (size_t h = 0; h < G_N_ELEMENTS(heaps); h++) {
        g_autofree char *start = g_strconcat(prefix, heaps[h], NULL);

        for (size_t s = 0; s < G_N_ELEMENTS(suffixes); s++) {
            add_table(finder, standard, start, suffixes[s], h > 0);
            add_table(finder, mimalloc, start, suffixes[s], h > 0);
        }
        add_table(finder, duplicators, start, "", h > 0);
    }
}

/*
 * What comes before `ending` in the names of functions. Only names that belong to one allocator
 * will do: a program's own pool_malloc may take any arguments.
 */
static GPtrArray *prefixes_of(struct binary *binary, const char *ending)
{
    GPtrArray *prefixes = g_ptr_array_new_with_free_func(g_free);

    FOR_EACH (const struct symbol, symbol, binary_symbols(binary))
        if (symbol->type == STT_FUNC && prefixes->len < MAX_PREFIXES &&
            g_str_has_suffix(symbol->name, ending))
            g_ptr_array_add(prefixes,
                            g_strndup(symbol->name, strlen(symbol->name) - strlen(ending)));
    return prefixes;
}

static bool allocates(GHashTable *functions)
{
    FOR_EACH_VALUE (const struct heap_function, function, functions)
        if (function->op != HEAP_FREE)
            return true;
    return false;
}

struct allocator find_heap_functions(struct binary *binary)
{
    static const char *const usual_prefixes[] = {"je_", "_rjem_", "tc_"};
    struct finder finder = {binary, g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    g_autoptr(GPtrArray) jemallocs = prefixes_of(binary, "mallocx");
    g_autoptr(GPtrArray) mimallocs = prefixes_of(binary, "mi_free");
    bool replaces_malloc = binary_function(binary, "malloc") || binary_function(binary, "free");

    if (replaces_malloc) {
        add_table(&finder, standard, "", "", 0);
        add_table(&finder, operators, "", "", 0);
    }
    guint unprefixed = g_hash_table_size(finder.found);

    for (size_t i = 0; i < G_N_ELEMENTS(usual_prefixes); i++)
        add_table(&finder, standard, usual_prefixes[i], "", 0);
    FOR_EACH_POINTER (const char, prefix, jemallocs)
        if (!*prefix || g_str_has_suffix(prefix, "_"))
            add_table(&finder, standard, prefix, "", 0);
    if (mimallocs->len == 0 && binary_function(binary, "mi_malloc"))
        add_mimalloc(&finder, "");
    /* One underscore alone marks its internal functions. */
    FOR_EACH_POINTER (const char, prefix, mimallocs)
        if (!*prefix || (g_str_has_suffix(prefix, "_") && prefix[1]))
            add_mimalloc(&finder, prefix);
    if (replaces_malloc && mimallocs->len)
        add_table(&finder, duplicators, "", "", 0);
    if (!allocates(finder.found))
        g_hash_table_remove_all(finder.found);
    return (struct allocator){finder.found, jemallocs->len > 0,
                              unprefixed && unprefixed == g_hash_table_size(finder.found) &&
                                  !jemallocs->len && binary_imports(binary, "dlsym")};
}

bool is_allocator_import(const char *name)
{
    static const char *const prefixes[] = {"__libc_", "je_", "tc_", "mi_"};

    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        name += g_str_has_prefix(name, prefixes[i]) ? strlen(prefixes[i]) : 0;
    for (const struct heap_function *function = standard; function->name; function++)
        if (g_str_has_prefix(name, function->name))
            return true;
    return false;
}
