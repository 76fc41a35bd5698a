/* A Swift symbol. Its name, if it has one, is printable. */
#include <glib.h>
#include <stdint.h>

#include "binary/demangle/swift/demangle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *symbol = g_strndup((const char *)data, size);
    g_autofree char *name = swift_demangle(symbol ? symbol : "");

    g_assert_true(!name || g_utf8_validate(name, -1, NULL));
    for (const char *at = name; at && *at; at++)
        g_assert_false(g_ascii_iscntrl(*at));
    return 0;
}
