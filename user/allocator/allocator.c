#include "allocator/allocator.h"

#include "binary/elf/symbols.h"
#include "profile/profile.h"

extern const struct allocator jemalloc_allocator, tcmalloc_allocator, mimalloc_allocator,
    musl_allocator, glibc_allocator;

/* glibc's is last, as its walker searches all the memory that no other has accounted for. */
const struct allocator *const allocators[] = {&jemalloc_allocator, &tcmalloc_allocator,
                                              &mimalloc_allocator, &musl_allocator,
                                              &glibc_allocator,    NULL};

const struct allocator *default_allocator(void)
{
    FOR_EACH_ALLOCATOR (allocator)
        if (allocator->is_default)
            return allocator;
    g_assert_not_reached();
}

static bool has_any(struct binary *binary, const char *const *functions)
{
    for (; *functions; functions++)
        if (binary_function(binary, *functions))
            return true;
    return false;
}

bool allocator_is_in(const struct allocator *allocator, struct binary *binary)
{
    return has_any(binary, allocator->marks);
}

bool allocator_has_pools(struct binary *binary)
{
    FOR_EACH_ALLOCATOR (allocator)
        if (has_any(binary, allocator->pool_marks))
            return true;
    return false;
}

bool is_allocator_library(const char *name)
{
    FOR_EACH_ALLOCATOR (allocator)
        if (allocator->library && g_str_has_prefix(name, allocator->library))
            return true;
    return false;
}

static bool has_prefixed_malloc(const struct allocator *allocator, struct binary *binary)
{
    for (const char *const *prefix = allocator->prefixes; *prefix; prefix++) {
        g_autofree char *name = g_strconcat(*prefix, "malloc", NULL);

        if (binary_function(binary, name))
            return true;
    }
    return false;
}

unsigned allocator_traits(struct binary *binary)
{
    bool has_malloc = binary_function(binary, "malloc");
    unsigned traits = 0;

    FOR_EACH_ALLOCATOR (allocator) {
        has_malloc |= has_prefixed_malloc(allocator, binary);
        traits |= allocator_is_in(allocator, binary) ? allocator->trait : 0;
    }
    /* The C library can be run, so it names a loader too. */
    if (has_malloc && binary_segment(binary, PT_INTERP) && !(traits & default_allocator()->trait))
        traits |= TRAIT_LINKED_MALLOC;
    return traits | (has_malloc ? TRAIT_MALLOC : 0);
}

static void add_alternative(GString *pattern, const char *alternative)
{
    if (alternative && *alternative)
        g_string_append_printf(pattern, "%s%s", pattern->len ? "|" : "", alternative);
}

static void add_wrapper_prefixes(GString *pattern, const struct allocator *allocator)
{
    add_alternative(pattern, allocator->wrapper_prefix);
    for (const char *const *prefix = allocator->prefixes; !allocator->wrapper_prefix && *prefix;
         prefix++) {
        g_autofree char *literal = g_regex_escape_string(*prefix, -1);

        add_alternative(pattern, literal);
    }
}

static GRegex *compile_frame_names(void)
{
    static const char standard[] =
        "[mcv]alloc|pvalloc|realloc(?:array)?|(?:posix_)?memalign|aligned_alloc|[mrx]allocx"
        "|strn?dup|wcsdup|v?asprintf(?:_chk|_internal)?";
    g_autoptr(GString) prefixes = g_string_new(NULL), others = g_string_new(NULL);

    FOR_EACH_ALLOCATOR (allocator) {
        add_wrapper_prefixes(prefixes, allocator);
        add_alternative(others, allocator->wrappers);
    }
    g_autofree char *pattern =
        g_strdup_printf("^(?:(?:_*(?:%s))*_*(?:%s)|%s)$", prefixes->str, standard, others->str);

    return g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
}

bool is_allocator_frame(const char *module, const char *function)
{
    static GRegex *names;

    if (!names)
        names = compile_frame_names();
    return is_allocator_library(module) || g_regex_match(names, function, 0, NULL);
}
