#include "binary/swift/text.h"

#include <glib.h>
#include <string.h>

static bool has_swift_prefix(const char *symbol)
{
    static const char *const prefixes[] = {"$s",  "$S",  "$e",  "_$s",
                                           "_$S", "_$e", "_T0", SW_ASYNC_MAIN};

    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++) {
        if (strncmp(symbol, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return false;
}

bool sw_may_be_symbol(const char *symbol)
{
    if (!symbol || !has_swift_prefix(symbol))
        return false;
    for (size_t i = 0; symbol[i]; i++) {
        if (i == SW_MAX_SYMBOL || !g_ascii_isgraph(symbol[i]))
            return false;
    }
    return true;
}

bool sw_fit_to_show(const char *name)
{
    if (!*name || strlen(name) > SW_MAX_NAME || !g_utf8_validate(name, -1, NULL))
        return false;
    for (; *name; name = g_utf8_next_char(name)) {
        if (!g_unichar_isprint(g_utf8_get_char(name)))
            return false;
    }
    return true;
}
