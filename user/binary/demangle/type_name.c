#include "binary/demangle/type_name.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#define MAX_NESTING 64
#define MAX_LENGTH 4096

struct rewrite {
    const char *pattern, *replacement;
    GRegex *compiled;
};

static struct rewrite spellings[] = {
    {"\\b(__cxx11|__1|__ndk1|_V2)::|\\(anonymous namespace\\)::|\\[abi:\\w+\\]", "", NULL},
    {"\\b(long long|long|short) unsigned int\\b", "unsigned \\1", NULL},
    {"\\b(long|short) int\\b", "\\1", NULL},
    {"\\b(\\d+)[uUlL]+\\b", "\\1", NULL},
    {" +(?=[*&>])", "", NULL},
    {0}};

static struct rewrite aliases[] = {
    {"\\bstd::basic_(string|string_view|[io]?f?stream|[io]?stringstream)<char>", "std::\\1", NULL},
    {"\\bstd::basic_string<wchar_t>", "std::wstring", NULL},
    {"\\bstd::(queue|stack)<(.+), std::deque<\\2>>", "std::\\1<\\2>", NULL},
    {0}};

static struct rewrite rust_paths[] = {
    {", (alloc::alloc::Global|std::[a-z_:]*RandomState)\\b", "", NULL},
    {"(?<![\\w:])(std|core|alloc)::([a-z_0-9]+::)*", "", NULL},
    {0}};

/* Takes over `name`. */
static char *rewrite(char *name, struct rewrite *rules)
{
    for (struct rewrite *rule = rules; rule->pattern; rule++) {
        if (g_once_init_enter(&rule->compiled))
            g_once_init_leave(&rule->compiled, g_regex_new(rule->pattern, G_REGEX_RAW, 0, NULL));

        char *next = g_regex_replace(rule->compiled, name, -1, 0, rule->replacement, 0, NULL);

        if (next) {
            g_free(name);
            name = next;
        }
    }
    return name;
}

static bool is_default(const char *argument)
{
    static const char *const defaults[] = {"std::allocator<",
                                           "std::char_traits<",
                                           "std::less<",
                                           "std::hash<",
                                           "std::equal_to<",
                                           "std::default_delete<",
                                           "(__gnu_cxx::_Lock_policy)",
                                           "__gnu_cxx::_S_atomic"};

    for (size_t i = 0; i < G_N_ELEMENTS(defaults); i++)
        if (g_str_has_prefix(argument, defaults[i]))
            return true;
    return false;
}

/* "int const*" becomes "const int*". */
static void move_const(GString *out, size_t start)
{
    size_t end = out->len, length = strlen(" const");

    while (end > start && strchr("*&", out->str[end - 1]))
        end--;
    if (end > start + length && !strncmp(out->str + end - length, " const", length) &&
        out->str[end - length - 1] != '*')
        g_string_insert(g_string_erase(out, (gssize)(end - length), (gssize)length), (gssize)start,
                        "const ");
}

static const char *copy_type(const char *at, GString *out, int depth);

/* From the bracket at `at` up to the one that closes it. */
static const char *copy_arguments(const char *at, GString *out, bool has_defaults, int depth)
{
    for (bool is_first = true; is_first || *at == ','; is_first = false) {
        size_t before = out->len;

        g_string_append_c(out, *at++);
        if (*at == ' ')
            g_string_append_c(out, *at++);

        bool is_dropped = has_defaults && !is_first && is_default(at);

        at = copy_type(at, out, depth + 1);
        if (is_dropped)
            g_string_truncate(out, before);
    }
    if (*at)
        g_string_append_c(out, *at++);
    return at;
}

static const char *copy_type(const char *at, GString *out, int depth)
{
    size_t start = out->len;
    bool is_library =
        g_str_has_prefix(at + (g_str_has_prefix(at, "const ") ? strlen("const ") : 0), "std::");

    while (*at && !(depth && strchr(",>)", *at))) {
        if (strchr("<(", *at) && depth < MAX_NESTING)
            at = copy_arguments(at, out, is_library && *at == '<', depth);
        else
            g_string_append_c(out, *at++);
    }
    move_const(out, start);
    return at;
}

char *short_type_name(const char *name)
{
    g_autofree char *plain = rewrite(g_strndup(name, strnlen(name, MAX_LENGTH)), spellings);
    GString *out = g_string_new(NULL);

    copy_type(plain, out, 0);
    return rewrite(g_string_free(out, FALSE), aliases);
}

char *short_rust_type_name(const char *name)
{
    return rewrite(g_strndup(name, strnlen(name, MAX_LENGTH)), rust_paths);
}
