#include "binary/demangle/demangle.h"

#include <glib.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdbool.h>
#include <string.h>

#include "binary/demangle/swift/demangle.h"

#define MAX_SYMBOL_LENGTH 8192
#define MAX_NAME_LENGTH 4096

char *symbol_stem(const char *symbol)
{
    static const char *const suffixes[] = {".cold",      ".isra.",      ".part.", ".constprop.",
                                           ".lto_priv.", ".localalias", ".llvm.", ".__uniq."};
    char *stem = g_strndup(symbol, strnlen(symbol, MAX_SYMBOL_LENGTH));

    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        char *suffix = strstr(stem, suffixes[i]);

        if (suffix && suffix != stem)
            *suffix = '\0';
    }
    return stem;
}

struct output {
    GString *name;
    jmp_buf full;
};

/* A short symbol can expand without end. The callback demanglers keep their state on the stack. */
static void append(const char *text, size_t length, void *data)
{
    struct output *output = data;

    g_string_append_len(output->name, text, (gssize)length);
    if (output->name->len > MAX_NAME_LENGTH)
        longjmp(output->full, 1);
}

static bool run_demanglers(const char *symbol, struct output *output)
{
    if (setjmp(output->full)) {
        g_string_append(g_string_truncate(output->name, MAX_NAME_LENGTH), "...");
        return true;
    }
    if (rust_demangle_callback(symbol, DMGL_NO_OPTS, append, output))
        return true;
    g_string_truncate(output->name, 0);
    return cplus_demangle_v3_callback(symbol, DMGL_NO_OPTS, append, output);
}

char *demangle(const char *symbol)
{
    char *swift = swift_demangle(symbol);

    if (swift)
        return swift;
    struct output output = {.name = g_string_new(NULL)};

    if (!run_demanglers(symbol, &output))
        g_string_assign(output.name, symbol);
    return g_string_free(output.name, FALSE);
}
