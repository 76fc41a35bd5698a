#include "runtime/jit_names.h"

/* "JS:*name /path/file.js:2:21", with a mark for the tier. */
static const char script_function[] =
    "^(?:JS|LazyCompile|Function|InterpretedFunction|Script|Eval):[~^+*]*'?(.*?) ?"
    "((?:/|\\w+:|\\[)[^\\n]*?|\\S+):(\\d+)(?::\\d+)?$";
/* "void shop.Cache.add(int)" */
static const char java_method[] = "^(?:\\S+ )?([^ (]+)\\.([^ .(]+)\\(.*\\)";

enum compiler compiler_of(const struct image *image)
{
    FOR_EACH (const struct mapping, mapping, image->mappings) {
        const char *name = mapping->module->name;

        if (g_str_equal(name, "node") || g_str_equal(name, "nodejs") ||
            g_str_has_prefix(name, "libnode.so"))
            return COMPILER_V8;
        if (g_str_equal(name, "libjvm.so"))
            return COMPILER_JVM;
        if (g_str_equal(name, "libcoreclr.so"))
            return COMPILER_DOTNET;
    }
    return COMPILER_OTHER;
}

char *compiler_advice(enum compiler compiler, pid_t pid)
{
    if (compiler == COMPILER_V8)
        return g_strdup("start node with --perf-basic-prof --interpreted-frames-native-stack");
    if (compiler == COMPILER_JVM) {
        g_autofree char *number = pid ? g_strdup_printf("%d", pid) : g_strdup("PID");

        return g_strdup_printf(
            "start java with -XX:+PreserveFramePointer, and run 'jcmd %s "
            "Compiler.perfmap' before profiling ends, unless it writes its map at exit",
            number);
    }
    return compiler == COMPILER_DOTNET ? g_strdup("start it with DOTNET_PerfMapEnabled=1") : NULL;
}

/* Its groups, the whole match first; or NULL. */
static char **groups_of(GRegex **compiled, const char *pattern, const char *text)
{
    g_autoptr(GMatchInfo) match = NULL;

    if (!*compiled)
        *compiled = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    return g_regex_match(*compiled, text, 0, &match) ? g_match_info_fetch_all(match) : NULL;
}

static const struct frame *frame_of(struct profile *profile, struct function function)
{
    function.qualified = true;
    return profile_frame(profile, profile_function(profile, function), NULL, 0);
}

const struct frame *java_frame(struct profile *profile, const char *class, const char *method)
{
    /* Its caller is not the one to charge. */
    if (!class)
        return frame_of(profile, (struct function){.name = "[interpreted]", .interpreted = true});
    /* A lambda's class ends in its address, which differs in each process. */
    const char *address = g_strrstr(class, "0x0");
    g_autofree char *lasting = g_strndup(
        class, address && address > class ? (size_t)(address - class) - 1 : strlen(class));

    return frame_of(profile, (struct function){.module = lasting,
                                               .name = method,
                                               .wrapper = g_str_has_prefix(class, "java.") ||
                                                          g_str_has_prefix(class, "jdk.") ||
                                                          g_str_has_prefix(class, "sun."),
                                               .interpreted = true});
}

const struct frame *jit_frame(struct profile *profile, enum compiler compiler, const char *text)
{
    static GRegex *script_pattern, *method_pattern;

    /* CPython's trampolines: it has frames of its own. */
    if (g_str_has_prefix(text, "py::"))
        return NULL;
    g_auto(GStrv) script = groups_of(&script_pattern, script_function, text);
    g_auto(GStrv) method =
        compiler == COMPILER_JVM ? groups_of(&method_pattern, java_method, text) : NULL;

    if (script) {
        bool is_built_in = g_str_has_prefix(script[2], "node:");
        g_autofree char *file = g_path_get_basename(script[2]);

        return frame_of(
            profile,
            (struct function){.module = is_built_in ? script[2] : file,
                              .name = *script[1] ? script[1] : "(anonymous)",
                              .file = script[2],
                              .line = (int)MIN(g_ascii_strtoull(script[3], NULL, 10), G_MAXINT),
                              .wrapper = is_built_in,
                              .interpreted = true});
    }
    if (method)
        return java_frame(profile, method[1], method[2]);
    if (compiler == COMPILER_JVM && g_str_equal(text, "Interpreter"))
        return java_frame(profile, NULL, NULL);

    bool is_stub = compiler == COMPILER_V8 || compiler == COMPILER_JVM;

    /* A pattern may be made of the target's data. */
    return frame_of(profile,
                    (struct function){.module = "[jit]",
                                      .name = g_str_has_prefix(text, "RegExp") ? "RegExp" : text,
                                      .wrapper = is_stub,
                                      .interpreted = !is_stub});
}
