#include "binary/demangle/swift/demangle.h"

#include "binary/demangle/swift/rules.h"

#include <string.h>

#define SW_ASYNC_MAIN "async_Main"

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

static bool may_be_symbol(const char *symbol)
{
    if (!symbol || !has_swift_prefix(symbol))
        return false;
    for (size_t i = 0; symbol[i]; i++) {
        if (i == SW_MAX_SYMBOL || !g_ascii_isgraph(symbol[i]))
            return false;
    }
    return true;
}

/* UTF-8 of a sane length, with nothing that a terminal would act on. */
static bool fit_to_show(const char *name)
{
    if (!*name || strlen(name) > SW_MAX_NAME || !g_utf8_validate(name, -1, NULL))
        return false;
    for (; *name; name = g_utf8_next_char(name)) {
        if (!g_unichar_isprint(g_utf8_get_char(name)))
            return false;
    }
    return true;
}

static bool read_prefix(struct sw_reader *r)
{
    /* Async top-level code has no prefix, but its parts have the usual endings. */
    if (sw_accept(r, SW_ASYNC_MAIN)) {
        sw_push_text(r, SW_ENTITY, SW_ASYNC_MAIN);
        return true;
    }
    sw_accept(r, "_");
    return sw_accept(r, "$") && sw_accept_any(r, "sSe");
}

static const char *read_symbol(struct sw_reader *r)
{
    if (!read_prefix(r))
        return NULL;
    /* A dot between operators starts a suffix of LLVM's, such as ".cold" or ".resume.0". */
    while (sw_peek(r) && sw_peek(r) != '.') {
        if (!sw_read_name(r) && !sw_read_substitution(r) && !sw_read_type(r) &&
            !sw_read_generics(r) && !sw_read_entity(r) && !sw_read_helper(r))
            return NULL;
    }
    const char *name = sw_full_name(r, sw_pop(r, SW_CODE));

    return r->failed || r->stack->len > 0 ? NULL : name;
}

char *swift_demangle(const char *symbol)
{
    struct sw_reader reader;

    if (!may_be_symbol(symbol))
        return NULL;
    sw_reader_init(&reader, symbol, strlen(symbol));
    const char *name = read_symbol(&reader);
    char *copy = name && fit_to_show(name) ? g_strdup(name) : NULL;

    sw_reader_clear(&reader);
    return copy;
}

/* The library's other modules are named like _Concurrency. */
static bool is_library_module(const char *module)
{
    return module[0] == '_' || g_str_equal(module, "Swift");
}

bool swift_is_helper(const char *symbol)
{
    static GRegex *generated, *library;
    struct sw_reader reader;

    if (!symbol || !may_be_symbol(symbol))
        return symbol && g_str_has_prefix(symbol, "objectdestroy");
    if (!generated) {
        generated = g_regex_new("^(?:outlined |reabstraction thunk|\\w+ value witness for )"
                                "|^\\S+(?: #\\d+\\S*)?\\.__allocating_init\\(",
                                G_REGEX_RAW, 0, NULL);
        library = g_regex_new("^(?:.* (?:in|for|of) )?Swift\\.", G_REGEX_RAW, 0, NULL);
    }
    sw_reader_init(&reader, symbol, strlen(symbol));
    const char *name = read_symbol(&reader);
    bool is_helper = name && (g_regex_match(generated, name, 0, NULL) ||
                              (g_regex_match(library, name, 0, NULL) &&
                               (!reader.extender || is_library_module(reader.extender))));

    sw_reader_clear(&reader);
    return is_helper;
}
