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

unsigned binary_traits(struct binary *binary)
{
    return (binary_segment(binary, PT_INTERP) ? TRAIT_DYNAMIC : 0) |
           (binary_function(binary, "Py_GetVersion") ? TRAIT_PYTHON : 0) |
           (binary_function(binary, "__sanitizer_get_allocated_size") ? TRAIT_REFUSES_SAMPLER : 0);
}
