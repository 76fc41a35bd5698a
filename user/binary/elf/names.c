#include "binary/elf/names.h"

#include "binary/demangle/demangle.h"
#include "binary/elf/symbols.h"

static char *name_variable(char *stem, int type)
{
    char *dot = strrchr(stem, '.');

    /* GCC numbers the static variables of functions. */
    if (dot && dot > stem && dot[1] && !dot[1 + strspn(dot + 1, "0123456789")])
        *dot = '\0';
    char *name = demangle(stem);
    char *tag = strstr(name, "[abi:");
    /* Rust's thread_local! keeps the value in a nameless scope inside the name. */
    char *scope = type == STT_TLS ? strstr(name, "::{") : NULL;

    if (tag && g_str_has_suffix(name, "]"))
        *tag = '\0';
    if (scope && g_str_has_suffix(scope, "VAL"))
        *scope = '\0';
    return name;
}

char *binary_name_at(struct binary *binary, int type, uint64_t address)
{
    const struct symbol *symbol = type == STT_FUNC ? binary_symbol_at(binary, address)
                                                   : binary_variable_at(binary, type, address);
    g_autofree char *stem = symbol ? symbol_stem(symbol->name) : NULL;

    if (!stem)
        return NULL;
    return type == STT_FUNC ? demangle(stem) : name_variable(stem, type);
}
