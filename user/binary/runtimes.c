#include "binary/runtimes.h"

#include "binary/symbols.h"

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
