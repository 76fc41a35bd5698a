#include "allocator/functions.h"

#include "allocator/finder.h"
#include "binary/elf/symbols.h"

#define MAX_PREFIXES 16

const struct heap_function standard_functions[] = {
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

    /* These began with jemalloc, and other allocators offer them too. */
    {HEAP_MALLOC, {{1}}, .name = "mallocx"},
    {HEAP_REALLOC, {{2, 1}}, .name = "rallocx"},
    {HEAP_RESIZE, {{2, 1}}, .name = "xallocx"},
    {HEAP_FREE, {{1}}, .name = "dallocx"},
    {HEAP_FREE, {{1}}, .name = "sdallocx"},
    {0},
};

static const struct heap_function operators[] = {
    {HEAP_MALLOC, {{1}}, THROWS, .name = "_Znwm"},
    {HEAP_MALLOC, {{1}}, THROWS, .name = "_Znam"},
    {HEAP_MALLOC, {{1}}, THROWS, .name = "_ZnwmRKSt9nothrow_t"},
    {HEAP_MALLOC, {{1}}, THROWS, .name = "_ZnamRKSt9nothrow_t"},
    {HEAP_MALLOC, {{1}}, THROWS, .name = "_ZnwmSt11align_val_t"},
    {HEAP_MALLOC, {{1}}, THROWS, .name = "_ZnamSt11align_val_t"},
    {HEAP_MALLOC, {{1}}, THROWS, .name = "_ZnwmSt11align_val_tRKSt9nothrow_t"},
    {HEAP_MALLOC, {{1}}, THROWS, .name = "_ZnamSt11align_val_tRKSt9nothrow_t"},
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

const struct stand_in_rule operator_stand_ins[] = {
    {"_Znwm", "malloc", {{1}}},
    {"_Znam", "malloc", {{1}}},
    {"_ZnwmRKSt9nothrow_t", "malloc", {{1}}},
    {"_ZnamRKSt9nothrow_t", "malloc", {{1}}},
    {"_ZnwmSt11align_val_t", "memalign", {{2, 1}}},
    {"_ZnamSt11align_val_t", "memalign", {{2, 1}}},
    {"_ZnwmSt11align_val_tRKSt9nothrow_t", "memalign", {{2, 1}}},
    {"_ZnamSt11align_val_tRKSt9nothrow_t", "memalign", {{2, 1}}},
    {0},
};

void finder_add(const struct function_finder *finder, const struct heap_function *table,
                const char *prefix, const char *suffix, int skipped)
{
    for (; table->name; table++) {
        char name[256];

        g_snprintf(name, sizeof(name), "%s%s%s", prefix, table->name, suffix);
        const struct symbol *symbol = binary_symbol(finder->binary, name);
        void *address = symbol && symbol->type == STT_FUNC ? GSIZE_TO_POINTER(symbol->address) : 0;
        struct heap_function *function = g_hash_table_lookup(finder->found.by_address, address);

        if (!address)
            continue;
        if (!function) {
            function = g_memdup2(table, sizeof(*table));
            function->name = symbol->name;
            for (int i = 0; i < 3 && function->arguments.position[i]; i++)
                function->arguments.position[i] += skipped;
            g_hash_table_insert(finder->found.by_address, address, function);
        }
        function->may_throw |= table->may_throw;
    }
}

void finder_add_stand_ins(const struct function_finder *finder, const struct stand_in_rule *rules,
                          const char *prefix, bool is_proven)
{
    for (; rules->name; rules++) {
        g_autofree char *name = g_strconcat(prefix, rules->name, NULL);
        g_autofree char *other = g_strconcat(prefix, rules->stand_in, NULL);
        uint64_t address = binary_function(finder->binary, name);
        struct stand_in stand_in = {binary_function(finder->binary, other), rules->arguments};
        struct heap_function *function =
            g_hash_table_lookup(finder->found.by_address, GSIZE_TO_POINTER(address));

        if (function && stand_in.address &&
            (is_proven || share_data(finder->binary, address, stand_in.address)))
            function->stand_in = stand_in;
    }
}

void find_under_usual_prefixes(const struct allocator *allocator, struct function_finder *finder)
{
    for (const char *const *prefix = allocator->prefixes; *prefix; prefix++)
        finder_add(finder, standard_functions, *prefix, "", 0);
}

GPtrArray *finder_prefixes(const struct function_finder *finder, const char *ending)
{
    GPtrArray *prefixes = g_ptr_array_new_with_free_func(g_free);

    FOR_EACH (const struct symbol, symbol, binary_symbols(finder->binary))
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

struct heap_functions find_heap_functions(struct binary *binary)
{
    GHashTable *all = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    struct function_finder finder = {.binary = binary,
                                     .replaces_malloc = binary_function(binary, "malloc") ||
                                                        binary_function(binary, "free"),
                                     .found.by_address = all};

    if (finder.replaces_malloc) {
        finder_add(&finder, standard_functions, "", "", 0);
        finder_add(&finder, operators, "", "", 0);
    }
    guint unprefixed = g_hash_table_size(all);

    FOR_EACH_ALLOCATOR (allocator)
        if (allocator->find_functions)
            allocator->find_functions(allocator, &finder);
        else
            find_under_usual_prefixes(allocator, &finder);
    if (!allocates(all))
        g_hash_table_remove_all(all);
    finder.found.is_interposer = unprefixed && unprefixed == g_hash_table_size(all) &&
                                 !finder.has_own_heap && binary_imports(binary, "dlsym");
    return finder.found;
}

struct callee heap_callee(const struct heap_functions *functions, uint64_t address)
{
    const struct heap_function *function =
        g_hash_table_lookup(functions->by_address, GSIZE_TO_POINTER(address));

    return (struct callee){
        .entry = address,
        .arguments = function->arguments,
        .needs_start = function->op != HEAP_MALLOC,
        .needs_failures = HEAP_HAS_OLD_BLOCK(function->op),
        .stores_result = function->op == HEAP_POSIX_MEMALIGN,
        .others = functions->by_address,
        .is_other = is_allocator_import,
        .is_interposer = functions->is_interposer,
    };
}

static bool is_import(const char *name, bool may_free)
{
    FOR_EACH_ALLOCATOR (allocator)
        for (const char *const *prefix = allocator->prefixes; *prefix; prefix++)
            name += g_str_has_prefix(name, *prefix) ? strlen(*prefix) : 0;
    for (const struct heap_function *function = standard_functions; function->name; function++)
        if (g_str_has_prefix(name, function->name) && (may_free || function->op != HEAP_FREE))
            return true;
    return false;
}

/* A part that the compiler has split off has its function's name, a dot and more. */
static bool is_part_of(struct binary *binary, const char *name, GHashTable *functions)
{
    g_autofree char *whole = g_strndup(name, strcspn(name, "."));

    return g_hash_table_contains(functions, GSIZE_TO_POINTER(binary_function(binary, whole)));
}

const char *find_inlined_free(struct binary *binary)
{
    g_autoptr(GArray) calls = ARRAY_OF(struct site);

    FOR_EACH_ALLOCATOR (allocator)
        if (allocator->slow_free && binary_function(binary, allocator->slow_free))
            sites_at_callers(binary, binary_function(binary, allocator->slow_free), calls);
    g_autoptr(GHashTable) functions = calls->len ? find_heap_functions(binary).by_address : NULL;

    FOR_EACH (const struct site, call, calls) {
        const struct symbol *caller = binary_symbol_at(binary, call->address);

        if (caller && !is_part_of(binary, caller->name, functions) &&
            !is_allocator_import(caller->name))
            return caller->name;
    }
    return NULL;
}

bool is_allocator_import(const char *name)
{
    return is_import(name, true);
}

bool is_allocating_import(const char *name)
{
    return is_import(name, false);
}
