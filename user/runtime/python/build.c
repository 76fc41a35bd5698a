#include "runtime/python/build.h"

#include <string.h>

#include "binary/elf/symbols.h"

static uint64_t word_at(const struct binary *binary, uint64_t address)
{
    uint64_t word = 0;

    binary_read(binary, address, &word, sizeof(word));
    return word;
}

/* These offsets may move between releases of one version. */
static const char *read_published_offsets(const struct binary *binary, struct build *build)
{
    const struct published_offsets *published = &build->cpython->published;
    struct python_layout *layout = &build->shared.layout;
    uint64_t table = build->shared.runtime, cookie = word_at(binary, table);

    if (memcmp(&cookie, PUBLISHED_COOKIE, sizeof(cookie)) != 0)
        return "it publishes no offsets";
    if (word_at(binary, table + PUBLISHED_FREE_THREADED))
        return "it is a free-threaded build";
    layout->runtime_finalizing = word_at(binary, table + published->runtime_finalizing);
    layout->runtime_interpreters = word_at(binary, table + published->runtime_interpreters);
    layout->interp_id = word_at(binary, table + published->interp_id);
    layout->interp_next = word_at(binary, table + published->interp_next);
    layout->interp_threads = word_at(binary, table + published->interp_threads);
    layout->interp_collecting = word_at(binary, table + published->interp_gc) +
                                word_at(binary, table + published->gc_collecting);
    layout->interp_gc_stats = layout->interp_collecting - published->stats_to_collecting;
    build->interp_modules = word_at(binary, table + published->interp_modules);
    return NULL;
}

static const char *unknown_version(void)
{
    g_autofree char *text = g_strconcat("this allocprof knows only ", cpython_versions(), NULL);

    return g_intern_string(text);
}

static const char *read_layout(struct binary *binary, struct build *build)
{
    const struct symbol *runtime = binary_symbol(binary, "_PyRuntime");
    const struct symbol *number = binary_symbol(binary, "Py_Version");

    if (!number)
        return "it is 3.10 or older";
    build->version = word_at(binary, number->address);
    build->cpython = cpython_find(build->version);
    if (!build->cpython || !runtime)
        return unknown_version();
    if (binary_symbol(binary, "_Py_PrintReferences") ||
        binary_symbol(binary, "_Py_AddToAllObjects"))
        return "it is built with --with-trace-refs";
    build->shared.layout = build->cpython->common;
    build->shared.runtime = runtime->address;
    build->interp_modules = build->cpython->objects.interp_modules;
    return build->cpython->published.interp_gc ? read_published_offsets(binary, build) : NULL;
}

bool build_identify_layout(struct binary *binary, struct build *build)
{
    if (!binary_function(binary, "Py_GetVersion") || !binary_function(binary, "PyEval_EvalCode"))
        return false;
    *build = (struct build){0};
    build->problem = read_layout(binary, build);
    return true;
}

bool build_identify(struct binary *binary, struct build *build)
{
    if (!build_identify_layout(binary, build))
        return false;
    if (!build->problem && !find_thread_state(binary, build))
        build->problem = "its thread state cannot be found";
    return true;
}

const char *build_advice(const struct build *build)
{
    g_autofree char *text =
        g_strdup_printf("%s; use a standard build of %s", build->problem, cpython_versions());

    return g_intern_string(text);
}

bool build_sees_every_free(const struct build *build)
{
    return build_has_tracer(build) &&
           (uint16_t)build->version >= build->cpython->sites.every_free_from;
}
