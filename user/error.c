#include "error.h"

#include <errno.h>
#include <stdio.h>

static void set_error(GError **error, enum status status, const char *format, va_list arguments)
{
    g_propagate_error(error, g_error_new_valist(g_quark_from_static_string("allocprof"),
                                                (int)status, format, arguments));
}

bool fail(GError **error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    set_error(error, STATUS_FAILURE, format, arguments);
    va_end(arguments);
    return false;
}

bool fail_usage(GError **error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    set_error(error, STATUS_USAGE, format, arguments);
    va_end(arguments);
    return false;
}

char *explain_errno(int cause)
{
    return g_strconcat(g_strerror(cause),
                       cause == EMFILE   ? "; raise the limit with 'ulimit -n'"
                       : cause == ENFILE ? "; raise the sysctl fs.file-max"
                       : cause == ENOMEM ? "; free some, or raise allocprof's memory limit"
                                         : "",
                       NULL);
}

void say(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    g_autofree char *safe = printable(text);
    va_end(arguments);
    fprintf(stderr, "allocprof: %s\n", safe);
}

char *printable(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *safe = g_string_new(NULL);

    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);
        GUnicodeType type = g_unichar_type(c);
        bool acts = type == G_UNICODE_CONTROL || type == G_UNICODE_FORMAT ||
                    type == G_UNICODE_LINE_SEPARATOR || type == G_UNICODE_PARAGRAPH_SEPARATOR;

        g_string_append_unichar(safe, acts ? '?' : c);
    }
    return g_string_free(safe, FALSE);
}
