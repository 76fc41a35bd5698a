/* That each row is complete. The tests on real interpreters show that its values are right. */
#include "runtime/python/build.h"
#include "unit.h"

#define require(row, condition)                                         \
    do {                                                                \
        if (!(condition))                                               \
            fail_msg("3.%u lacks %s", (row)->common.minor, #condition); \
    } while (0)

#define IS_WORD_WITHIN(offset, size) ((offset) >= 0 && (offset) % 8 == 0 && (offset) + 8 <= (size))

static void check_rows(void (*check)(const struct cpython *row))
{
    for (size_t i = 0; i < cpython_count; i++)
        check(&cpythons[i]);
}

static void check_common(const struct cpython *row)
{
    const struct python_layout *common = &row->common;

    require(row, common->state_thread && common->first_end_kind && common->type_qualname);
    require(row, common->code_first_line && common->code_first_line < common->code_instructions);
    require(row, common->ascii_size && common->ascii_size < common->compact_size);
    if (common->has_gc_rings) {
        require(row, common->young_ring_entries && common->old_ring_entries);
        require(row,
                common->ring_entry_counts + sizeof(struct gc_counts) <= common->ring_entry_bytes);
        require(row, IS_WORD_WITHIN(common->ring_entry_seconds, common->ring_entry_bytes));
    }
}

static void check_interpreter(const struct cpython *row)
{
    const struct python_layout *common = &row->common;
    const struct published_offsets *published = &row->published;

    if (published->interp_gc) {
        require(row, published->gc_collecting && published->stats_to_collecting);
        require(row, published->runtime_finalizing && published->runtime_interpreters);
        require(row, published->interp_id && published->interp_next);
        require(row, published->interp_threads && published->interp_modules);
    } else {
        require(row, common->runtime_finalizing && common->runtime_interpreters);
        require(row, common->interp_id && common->interp_gc_stats && common->interp_threads);
        require(row, row->objects.interp_modules);
    }
}

static void check_sites(const struct cpython *row)
{
    const struct python_layout *common = &row->common;

    require(row, row->sites.tracing && common->pools);
    if (common->pools == POOLS_IN_INTERPRETER)
        require(row, common->interp_pools && common->interp_features && common->runtime_main &&
                         common->uses_main_pools);
    require(row, common->pools == POOLS_STATIC || common->pools_to_arenas);
}

static void check_objects(const struct cpython *row)
{
    const struct object_layout *objects = &row->objects;

    require(row, objects->tuple_items && objects->type_shared_keys > row->common.type_qualname);
    require(row, objects->values != VALUES_BESIDE_DICT || objects->managed_values);
    require(row, (objects->values == VALUES_INLINE) == (objects->values_items != 0));
    require(row, objects->code_stack_size && objects->code_slot_count);
    require(row, objects->generator_state && objects->generator_state < objects->generator_frame);
    require(row, objects->modules_to_codecs && objects->modules_to_fork);
    require(row, objects->modules_to_exit && objects->modules_to_audit);
    require(row, objects->state_profiler && objects->state_exception && objects->state_context);
    require(row, objects->cleared_state && objects->compiled_interning && objects->values);
}

/* One of a frame's pointers is at 0, so an offset that is left out collides with that one. */
static void check_frame(const struct cpython *row)
{
    const struct object_layout *objects = &row->objects;
    const struct python_layout *common = &row->common;
    const uint16_t offsets[] = {
        common->frame_code,        common->frame_previous, common->frame_globals,
        common->frame_instruction, common->frame_kind,     objects->frame_function,
        objects->frame_locals,     objects->frame_object,  objects->frame_stack_top};

    for (size_t i = 0; i < G_N_ELEMENTS(offsets); i++) {
        require(row, offsets[i] < common->frame_slots);
        for (size_t k = 0; k < i; k++)
            require(row, offsets[i] != offsets[k]);
    }
}

static void check_copies(const struct cpython *row)
{
    const struct python_layout *common = &row->common;
    int constant = common->code_constant_part;

    require(row, IS_WORD_WITHIN(common->state_interpreter, COPIED_STATE_BYTES));
    require(row, IS_WORD_WITHIN(common->state_frame, COPIED_STATE_BYTES));
    require(row, IS_WORD_WITHIN(common->state_base_frame, COPIED_STATE_BYTES));
    require(row, common->frame_slots <= COPIED_FRAME_BYTES);
    require(row, IS_WORD_WITHIN(common->code_file - constant, COPIED_CODE_BYTES));
    require(row, IS_WORD_WITHIN(common->code_name - constant, COPIED_CODE_BYTES));
    require(row, IS_WORD_WITHIN(common->code_line_table - constant, COPIED_CODE_BYTES));
    require(row, IS_WORD_WITHIN(OBJECT_LENGTH, common->string_state));
}

static void check_dict_keys(const struct cpython *row)
{
    const struct python_layout *common = &row->common;

    require(row, IS_WORD_WITHIN(common->keys_count, common->keys_indices));
    require(row, MAX(common->keys_kind, common->keys_log_index_bytes) < common->keys_indices);
    require(row, row->objects.keys_log_size < common->keys_indices);
    require(row, common->entry_bytes >= 16 && common->string_entry_bytes >= 16);
}

static void check_pools(const struct cpython *row)
{
    const struct python_layout *common = &row->common;
    const struct object_layout *objects = &row->objects;
    const int in_pool[] = {common->pool_size_class, common->pool_last_offset, objects->pool_in_use,
                           objects->pool_next_offset};

    require(row, __builtin_popcount(common->pool_bytes) == 1);
    require(row, common->pool_bytes <= MAX_POOL_BYTES);
    require(row, IS_WORD_WITHIN(common->pool_free_block, common->pool_header));
    for (size_t i = 0; i < G_N_ELEMENTS(in_pool); i++)
        require(row, in_pool[i] + 4 <= common->pool_header);
    require(row, IS_WORD_WITHIN(objects->arena_address, common->arena_bytes));
    require(row, IS_WORD_WITHIN(common->arena_uncarved, common->arena_bytes));
    require(row, IS_WORD_WITHIN(common->arena_free_pool, common->arena_bytes));
    require(row,
            MAX(objects->arena_free_count, objects->arena_pool_count) + 4 <= common->arena_bytes);
}

static void each_field_is_within_what_is_copied(void **state G_GNUC_UNUSED)
{
    check_rows(check_frame);
    check_rows(check_copies);
    check_rows(check_dict_keys);
    check_rows(check_pools);
}

static void each_row_has_what_probes_need(void **state G_GNUC_UNUSED)
{
    check_rows(check_common);
    check_rows(check_interpreter);
    check_rows(check_sites);
}

static void each_row_has_what_snapshots_need(void **state G_GNUC_UNUSED)
{
    check_rows(check_objects);
}

static void the_versions_named_are_those_with_a_row(void **state G_GNUC_UNUSED)
{
    g_auto(GStrv) ends = g_strsplit(cpython_versions(), " to 3.", 2);
    guint64 oldest = g_ascii_strtoull(ends[0] + strlen("3."), NULL, 10);
    guint64 newest = g_ascii_strtoull(ends[1], NULL, 10);

    assert_int_equal(oldest, 11);
    for (uint32_t minor = 0; minor <= UINT8_MAX; minor++) {
        const struct cpython *row = cpython_find(0x030001f0 | minor << 16);

        assert_int_equal(row != NULL, minor >= oldest && minor <= newest);
        assert_true(!row || row->common.minor == minor);
    }
    assert_null(cpython_find(0x040b00f0));
}

static bool sees_every_free(uint32_t version)
{
    return build_sees_every_free(&(struct build){cpython_find(version), .version = version});
}

static void every_free_shows_from_3_13_4(void **state G_GNUC_UNUSED)
{
    assert_false(sees_every_free(0x030c09f0));
    assert_false(sees_every_free(0x030d03f0));
    assert_true(sees_every_free(0x030d04f0));
    assert_true(sees_every_free(0x030e00f0));
}

RUN_TESTS(TEST(each_row_has_what_probes_need), TEST(each_row_has_what_snapshots_need),
          TEST(each_field_is_within_what_is_copied), TEST(the_versions_named_are_those_with_a_row),
          TEST(every_free_shows_from_3_13_4))
