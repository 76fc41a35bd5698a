#include "runtime/python/layouts.h"

/* clang-format off */
#define COMMON_SINCE_3_12                                                                    \
    .code_first_line = 68, .ascii_size = 40, .compact_size = 56, .has_code_serials = true
#define COMMON_SINCE_3_13 COMMON_SINCE_3_12, .pools = POOLS_BY_POINTER
#define OBJECTS_SINCE_3_12                                                                   \
    .frame_code = 0, .frame_previous = 8, .frame_function = 16, .frame_globals = 24,         \
    .frame_object = 48, .code_stack_size = 64, .code_slot_count = 72, .generator_state = 67, \
    .generator_frame = 72, .has_tagged_ints = true
#define OBJECTS_SINCE_3_13                                                                   \
    OBJECTS_SINCE_3_12, .state_frame = 72, .values = VALUES_INLINE, .compiled_interning = 2
#define OBJECTS_SINCE_3_14                                                                   \
    OBJECTS_SINCE_3_13, .frame_slots = 80, .tuple_items = 32, .has_stack_pointer = true,     \
    .has_flags_in_count = true

const struct cpython cpythons[] = {
    {.common = {.minor = 11, .runtime_finalizing = 24, .runtime_interpreters = 40,
                .interp_id = 48, .interp_next = 0, .interp_gc_stats = 776, .interp_threads = 16,
                .state_thread = 152, .cframe_frame = 8, .cframe_previous = 16, .frame_owner = 69,
                .code_first_line = 72, .code_instructions = 184,
                .ascii_size = 48, .compact_size = 72, .type_qualname = 864,
                .pools = POOLS_STATIC, .has_cframes = true, .marks_entry_frames = true},
     .sites = {.tracing = TRACING_OWN_FLAG, .runtime_state = 576},
     .objects = {.interp_modules = 888, .state_frame = 56,
                 .frame_code = 32, .frame_previous = 48, .frame_function = 0, .frame_globals = 8,
                 .frame_object = 40, .frame_slots = 72, .code_stack_size = 68,
                 .code_slot_count = 76, .generator_state = 75, .generator_frame = 80,
                 .cleared_state = 4, .tuple_items = 24, .values = VALUES_BESIDE_DICT,
                 .compiled_interning = 1}},

    {.common = {.minor = 12, .runtime_finalizing = 24, .runtime_interpreters = 40,
                .runtime_main = 48, .interp_id = 8, .interp_next = 0, .interp_gc_stats = 240,
                .interp_pools = 3960, .interp_features = 1712, .interp_threads = 72,
                .state_thread = 136, .cframe_frame = 0, .frame_owner = 70,
                COMMON_SINCE_3_12, .code_instructions = 192, .type_qualname = 872,
                .pools = POOLS_IN_INTERPRETER, .has_cframes = true},
     .sites = {.tracing = TRACING_RUNTIME_FLAG},
     .objects = {OBJECTS_SINCE_3_12, .interp_modules = 944, .state_frame = 56,
                 .frame_slots = 72, .cleared_state = 4, .tuple_items = 24,
                 .values = VALUES_IN_PLACE_OF_DICT, .compiled_interning = 1}},

    {.common = {.minor = 13, .state_thread = 152, .frame_owner = 70,
                COMMON_SINCE_3_13, .code_instructions = 200, .type_qualname = 872},
     .published = {.interp_gc = 80, .gc_collecting = 576, .interp_modules = 88,
                   .stats_to_collecting = 72},
     .sites = {.tracing = TRACING_TRACER, .every_free_from = 0x0400},
     .objects = {OBJECTS_SINCE_3_13, .frame_slots = 72, .cleared_state = 4, .tuple_items = 24}},

    {.common = {.minor = 14, .state_thread = 152, .frame_owner = 74,
                COMMON_SINCE_3_13, .code_instructions = 208, .type_qualname = 872},
     .published = {.interp_gc = 88, .gc_collecting = 656, .interp_modules = 96,
                   .stats_to_collecting = 72},
     .sites = {.tracing = TRACING_TRACER},
     .objects = {OBJECTS_SINCE_3_14, .cleared_state = 4}},

    {.common = {.minor = 15, .state_thread = 176, .frame_owner = 74,
                COMMON_SINCE_3_13, .code_instructions = 208, .type_qualname = 880,
                .has_base_frame = true, .has_gc_rings = true},
     .published = {.interp_gc = 88, .gc_collecting = 760, .interp_modules = 96,
                   .stats_to_collecting = 8},
     .sites = {.tracing = TRACING_TRACER},
     .objects = {OBJECTS_SINCE_3_14, .cleared_state = 5, .has_bytes_in_object = true}},
};
/* clang-format on */

const size_t cpython_count = G_N_ELEMENTS(cpythons);

const struct cpython *cpython_find(uint32_t version)
{
    for (size_t i = 0; i < cpython_count; i++)
        if (version >> 16 == (3U << 8 | cpythons[i].common.minor))
            return &cpythons[i];
    return NULL;
}

const char *cpython_versions(void)
{
    g_autofree char *text = g_strdup_printf("3.%u to 3.%u", cpythons[0].common.minor,
                                            cpythons[cpython_count - 1].common.minor);

    return g_intern_string(text);
}
