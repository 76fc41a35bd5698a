#include "runtime/python/build.h"

#include <string.h>

#include "binary/elf/symbols.h"

#define OLDEST_MINOR 11
#define FIRST_WITH_EVERY_FREE 0x030d0400

/* _Py_DebugOffsets, which begins _PyRuntime from 3.13. */
#define DEBUG_COOKIE "xdebugpy"
#define DEBUG_FREE_THREADED 16
#define DEBUG_FINALIZING 32
#define DEBUG_INTERPRETERS 40
#define DEBUG_INTERP_ID 56
#define DEBUG_INTERP_NEXT 64
#define DEBUG_INTERP_THREADS 72

struct version {
    struct python_layout layout;
    /* Where _Py_DebugOffsets has the offsets of interp->gc and of gc.collecting. */
    uint16_t debug_gc, debug_collecting;
    uint16_t stats_to_collecting;
};

#define OBJECTS_SINCE_3_12 .code_first_line = 68, .ascii_size = 40, .compact_size = 56

/* clang-format off */
static const struct version versions[] = {
    {.layout = {.minor = 11, .runtime_finalizing = 24, .runtime_interpreters = 40,
                .interp_id = 48, .interp_next = 0, .interp_gc_stats = 776,
                .interp_threads = 16, .state_thread = 152, .cframe_frame = 8,
                .cframe_previous = 16,
                .frame_owner = 69,
                .code_first_line = 72, .code_instructions = 184,
                .ascii_size = 48, .compact_size = 72, .type_qualname = 864}},
    {.layout = {.minor = 12, .runtime_finalizing = 24, .runtime_interpreters = 40,
                .runtime_main = 48, .interp_id = 8, .interp_next = 0, .interp_gc_stats = 240,
                .interp_pools = 3960, .interp_features = 1712,
                .interp_threads = 72, .state_thread = 136, .cframe_frame = 0, .frame_owner = 70,
                OBJECTS_SINCE_3_12, .code_instructions = 192, .type_qualname = 872}},
    {.layout = {.minor = 13, .state_thread = 152, .frame_owner = 70,
                OBJECTS_SINCE_3_12, .code_instructions = 200, .type_qualname = 872},
     .debug_gc = 80, .debug_collecting = 576, .stats_to_collecting = 72},
    {.layout = {.minor = 14, .state_thread = 152, .frame_owner = 74,
                OBJECTS_SINCE_3_12, .code_instructions = 208, .type_qualname = 872},
     .debug_gc = 88, .debug_collecting = 656, .stats_to_collecting = 72},
    {.layout = {.minor = 15, .state_thread = 176, .frame_owner = 74,
                OBJECTS_SINCE_3_12, .code_instructions = 208, .type_qualname = 880},
     .debug_gc = 88, .debug_collecting = 760, .stats_to_collecting = 8},
};
/* clang-format on */

static uint64_t word_at(const struct binary *binary, uint64_t address)
{
    uint64_t word = 0;

    binary_read(binary, address, &word, sizeof(word));
    return word;
}

/* These offsets may move between releases of one version. */
static const char *read_published_offsets(const struct binary *binary,
                                          const struct version *version, struct python_build *build)
{
    struct python_layout *layout = &build->layout;
    uint64_t table = build->runtime, cookie = word_at(binary, table);

    if (memcmp(&cookie, DEBUG_COOKIE, sizeof(cookie)) != 0)
        return "it publishes no offsets";
    if (word_at(binary, table + DEBUG_FREE_THREADED))
        return "it is a free-threaded build";
    layout->runtime_finalizing = word_at(binary, table + DEBUG_FINALIZING);
    layout->runtime_interpreters = word_at(binary, table + DEBUG_INTERPRETERS);
    layout->interp_id = word_at(binary, table + DEBUG_INTERP_ID);
    layout->interp_next = word_at(binary, table + DEBUG_INTERP_NEXT);
    layout->interp_threads = word_at(binary, table + DEBUG_INTERP_THREADS);
    layout->interp_collecting = word_at(binary, table + version->debug_gc) +
                                word_at(binary, table + version->debug_collecting);
    layout->interp_gc_stats = layout->interp_collecting - version->stats_to_collecting;
    return NULL;
}

static const char *read_layout(struct binary *binary, struct build *build)
{
    const struct symbol *runtime = binary_symbol(binary, "_PyRuntime");
    const struct symbol *number = binary_symbol(binary, "Py_Version");

    if (!number)
        return "it is 3.10 or older";
    build->version = word_at(binary, number->address);

    unsigned index = (build->version >> 16) - (3 << 8 | OLDEST_MINOR);

    if (index >= G_N_ELEMENTS(versions) || !runtime)
        return "this allocprof knows only 3.11 to 3.15";
    if (binary_symbol(binary, "_Py_PrintReferences") ||
        binary_symbol(binary, "_Py_AddToAllObjects"))
        return "it is built with --with-trace-refs";
    build->shared.layout = versions[index].layout;
    build->shared.runtime = runtime->address;
    return versions[index].debug_gc
               ? read_published_offsets(binary, &versions[index], &build->shared)
               : NULL;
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

bool build_sees_every_free(const struct build *build)
{
    return build->version >= FIRST_WITH_EVERY_FREE;
}
