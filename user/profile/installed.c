#include "profile/installed.h"

static const char source_files[] =
    "/(?:site|dist)-packages/|/lib(?:64)?/python3[.0-9t]*/|^<frozen |^<string>$"
    /* The script that starts a server, such as /usr/bin/gunicorn. */
    "|/s?bin/[^/.]+$"
    "|/share/julia/|/\\.julia/packages/|/packages/\\w+/\\w{5}/src/";
static const char julia_modules[] = "^(?:Base|Core)(?:\\.|$)";
static const char libraries[] = "^/(?:usr/(?:local/)?)?lib(?:64)?/.*\\.so|/(?:site|dist)-packages/"
                                "|/lib/(?:.*/)?(?:libc|libstdc\\+\\+|libgcc_s|ld-[\\w-]+)\\.so";

static bool matches(const char *pattern, const char *text)
{
    return text && g_regex_match_simple(pattern, text, G_REGEX_RAW, 0);
}

bool is_installed(const struct function *function)
{
    /* Such as [jit] and [import]. */
    if (!function->module)
        return true;
    if (function->interpreted)
        return matches(source_files, function->file) || matches(julia_modules, function->module);
    return matches(libraries, function->path);
}
