#include "binary/elf/runtimes.h"

#include "binary/elf/symbols.h"

bool binary_has_v8(struct binary *binary)
{
    return binary_function(binary, "_ZN2v82V810GetVersionEv") != 0;
}

const struct collected_heap *binary_collected_heap(struct binary *binary, const char *name)
{
    if (g_str_equal(name, "libjvm.so"))
        return &java_heap;
    if (g_str_has_prefix(name, "libjulia-internal"))
        return &julia_heap;
    if (binary_is_go(binary))
        return &go_heap;
    return binary_has_v8(binary) ? &v8_heap : NULL;
}

static bool has_any(struct binary *binary, const char *const *names)
{
    for (; *names; names++)
        if (binary_function(binary, *names))
            return true;
    return false;
}

unsigned binary_traits(struct binary *binary)
{
    static const char *const mallocs[] = {"malloc",    "je_malloc", "_rjem_malloc",
                                          "tc_malloc", "mi_malloc", NULL};
    static const char *const other_mallocs[] = {"mallctl",   "je_mallctl", "_rjem_malloc",
                                                "tc_malloc", "mi_malloc",  NULL};
    static const char *const of_glibc[] = {"gnu_get_libc_version", "_int_malloc", NULL};
    bool is_dynamic = binary_segment(binary, PT_INTERP), is_glibc = has_any(binary, of_glibc);
    bool has_malloc = has_any(binary, mallocs);

    /* The C library can be run, so it names a loader too. */
    return (is_dynamic ? TRAIT_DYNAMIC : 0) | (has_malloc ? TRAIT_MALLOC : 0) |
           (is_dynamic && has_malloc && !is_glibc ? TRAIT_LINKED_MALLOC : 0) |
           (has_any(binary, other_mallocs) ? TRAIT_OTHER_MALLOC : 0) |
           (is_glibc ? TRAIT_GLIBC : 0) |
           (binary_function(binary, "Py_GetVersion") ? TRAIT_PYTHON : 0) |
           (binary_function(binary, "__sanitizer_get_allocated_size") ? TRAIT_REFUSES_SAMPLER : 0);
}
