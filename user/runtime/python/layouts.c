#include "runtime/python/layouts.h"

/* A row starts from the values of a macro, and overrides those that its version has changed. */
#pragma GCC diagnostic ignored "-Woverride-init"

/* clang-format off */
#define COMMON_SINCE_3_11                                                                        \
    .state_next = 8, .state_interpreter = 16, .state_frame = 56, .state_thread = 152,            \
    .frame_instruction = 56, .frame_slots = 72,                                                  \
    .code_constant_part = 64, .code_file = 112, .code_name = 120, .code_qualname = 128,          \
    .code_line_table = 136,                                                                      \
    .string_hash = 24, .string_state = 32, .string_form_shift = 2, .bytes_data = 32,             \
    .dict_keys = 32, .keys_log_index_bytes = 9, .keys_kind = 10, .keys_count = 24,               \
    .keys_indices = 32, .entry_bytes = 24, .string_entry_bytes = 16,                             \
    .pool_bytes = 16384, .pool_free_block = 8, .pool_next = 16, .pool_size_class = 36,           \
    .pool_last_offset = 44, .pool_header = 48,                                                   \
    .arena_uncarved = 8, .arena_free_pool = 24, .arena_bytes = 48
#define COMMON_SINCE_3_12 COMMON_SINCE_3_11,                                                     \
    .frame_code = 0, .frame_previous = 8, .frame_globals = 24, .frame_kind = 70,                 \
    .first_end_kind = 3, .code_first_line = 68, .has_code_serials = true,                        \
    .ascii_size = 40, .compact_size = 56, .type_qualname = 872, .pools_to_arenas = 536
#define COMMON_SINCE_3_13 COMMON_SINCE_3_12, .state_frame = 72, .pools = POOLS_BY_POINTER
#define COMMON_SINCE_3_14 COMMON_SINCE_3_13,                                                     \
    .frame_kind = 74, .frame_slots = 80, .code_instructions = 208

#define PUBLISHED_SINCE_3_13                                                                     \
    .runtime_finalizing = 32, .runtime_interpreters = 40, .interp_id = 56, .interp_next = 64,    \
    .interp_threads = 72, .stats_to_collecting = 72
#define PUBLISHED_SINCE_3_14 PUBLISHED_SINCE_3_13, .interp_gc = 88, .interp_modules = 96

#define OBJECTS_SINCE_3_11                                                                       \
    .frozen_to_stats = 24, .chunk_previous = 0, .chunk_size = 8, .frame_stack_top = 64,          \
    .state_profiler = 80, .code_constants = 24, .function_globals = 16,                          \
    .code_names = 32, .code_flags = 48, .code_slot_names = 96, .cleared_state = 4,               \
    .function_code = 48, .function_closure = 72, .frame_object_frame = 24, .cell_content = 16,   \
    .module_dict = 16, .weak_callback = 24, .compiled_interning = 1,                             \
    .tuple_items = 24, .list_items = 24, .list_capacity = 32, .set_mask = 32, .set_table = 40,   \
    .deque_left_block = 24, .deque_left_index = 40, .deque_spare_count = 72, .deque_spares = 80, \
    .deque_block_items = 64, .deque_most_spares = 16,                                            \
    .byte_array_capacity = 24, .byte_array_data = 32, .byte_array_end = 56,                      \
    .dict_values = 40, .keys_log_size = 8, .managed_dict = -24,                                  \
    .pool_in_use = 0, .pool_arena = 32, .pool_next_offset = 40,                                  \
    .arena_address = 0, .arena_free_count = 16, .arena_pool_count = 20
#define OBJECTS_SINCE_3_12 OBJECTS_SINCE_3_11,                                                   \
    .frame_function = 16, .frame_locals = 40, .frame_object = 48, .code_stack_size = 64,         \
    .code_slot_count = 72, .generator_state = 67, .generator_frame = 72,                         \
    .type_shared_keys = 880, .has_tagged_ints = true
#define OBJECTS_SINCE_3_13 OBJECTS_SINCE_3_12,                                                   \
    .state_profiler = 96, .state_exception = 120, .state_context = 208,                          \
    .values = VALUES_INLINE, .values_capacity = 0, .values_are_embedded = 2,                     \
    .values_are_valid = 3, .values_items = 8, .compiled_interning = 2
#define OBJECTS_SINCE_3_14 OBJECTS_SINCE_3_13,                                                   \
    .tuple_items = 32, .has_stack_pointer = true, .has_flags_in_count = true, .has_exit_list = true

const struct cpython cpythons[] = {
    {.common = {COMMON_SINCE_3_11, .minor = 11,
                .runtime_finalizing = 24, .runtime_interpreters = 40,
                .interp_id = 48, .interp_next = 0, .interp_gc_stats = 776, .interp_threads = 16,
                .has_cframes = true, .cframe_frame = 8, .cframe_previous = 16,
                .frame_code = 32, .frame_previous = 48, .frame_globals = 8,
                .marks_entry_frames = true, .frame_kind = 68, .first_end_kind = 1,
                .code_first_line = 72, .code_instructions = 184,
                .ascii_size = 48, .compact_size = 72, .type_qualname = 864, .pools = POOLS_STATIC},
     .sites = {.tracing = TRACING_OWN_FLAG, .runtime_state = 576},
     .objects = {OBJECTS_SINCE_3_11, .interp_modules = 888,
                 .frame_function = 0, .frame_locals = 24, .frame_object = 40,
                 .code_stack_size = 68, .code_slot_count = 76,
                 .generator_state = 75, .generator_frame = 80, .type_shared_keys = 872,
                 .values = VALUES_BESIDE_DICT, .managed_values = -32,
                 .state_exception = 120, .state_context = 224,
                 .modules_to_codecs = 48, .modules_to_fork = 2592,
                 .modules_to_exit = 2648, .modules_to_audit = 2664,
                 .modules_to_spare_lists = 2984, .modules_to_spare_dicts = 3632}},

    {.common = {COMMON_SINCE_3_12, .minor = 12,
                .runtime_finalizing = 24, .runtime_interpreters = 40, .runtime_main = 48,
                .interp_id = 8, .interp_next = 0, .interp_gc_stats = 240, .interp_threads = 72,
                .state_thread = 136, .has_cframes = true, .cframe_frame = 0,
                .code_instructions = 192, .pools = POOLS_IN_INTERPRETER, .interp_pools = 3960,
                .interp_features = 1712, .uses_main_pools = 1 << 5},
     .sites = {.tracing = TRACING_RUNTIME_FLAG},
     .objects = {OBJECTS_SINCE_3_12, .interp_modules = 944, .values = VALUES_IN_PLACE_OF_DICT,
                 .state_exception = 104, .state_context = 208,
                 .modules_to_codecs = 304, .modules_to_fork = 2928,
                 .modules_to_exit = 3000, .modules_to_audit = 266264,
                 .modules_to_spare_lists = 269128, .modules_to_spare_dicts = 269792,
                 .modules_to_monitors = 380840, .monitor_count = 136}},

    {.common = {COMMON_SINCE_3_13, .minor = 13, .code_instructions = 200},
     .published = {PUBLISHED_SINCE_3_13, .interp_gc = 80, .gc_collecting = 576,
                   .interp_modules = 88},
     .sites = {.tracing = TRACING_TRACER, .every_free_from = 0x0400},
     .objects = {OBJECTS_SINCE_3_13,
                 .modules_to_codecs = 304, .modules_to_fork = 2976,
                 .modules_to_exit = 3056, .modules_to_audit = 3152,
                 .modules_to_spare_lists = 3552, .modules_to_spare_dicts = 4200,
                 .modules_to_monitors = 185520, .monitor_count = 136}},

    {.common = {COMMON_SINCE_3_14, .minor = 14},
     .published = {PUBLISHED_SINCE_3_14, .gc_collecting = 656},
     .sites = {.tracing = TRACING_TRACER},
     .objects = {OBJECTS_SINCE_3_14,
                 .modules_to_codecs = 312, .modules_to_fork = 3008,
                 .modules_to_exit = 3104, .modules_to_audit = 3224,
                 .modules_to_monitors = 215592, .monitor_count = 152}},

    {.common = {COMMON_SINCE_3_14, .minor = 15,
                .state_base_frame = 80, .state_thread = 176, .type_qualname = 880,
                .has_gc_rings = true, .ring_entry_bytes = 64, .ring_entry_counts = 16,
                .ring_entry_seconds = 48, .young_ring_entries = 11, .old_ring_entries = 3},
     .published = {PUBLISHED_SINCE_3_14, .gc_collecting = 760, .stats_to_collecting = 8},
     .sites = {.tracing = TRACING_TRACER},
     .objects = {OBJECTS_SINCE_3_14, .cleared_state = 5, .type_shared_keys = 888,
                 .has_bytes_in_object = true,
                 .state_profiler = 120, .state_exception = 144, .state_context = 232,
                 .modules_to_codecs = 360, .modules_to_fork = 3080,
                 .modules_to_exit = 3176, .modules_to_audit = 3296,
                 .modules_to_monitors = 215960, .monitor_count = 152}},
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
