/* That each row is complete. The tests on real interpreters show that its values are right. */
#include "runtime/python/build.h"
#include "unit.h"

#define require(row, condition)                                         \
    do {                                                                \
        if (!(condition))                                               \
            fail_msg("3.%u lacks %s", (row)->common.minor, #condition); \
    } while (0)

static void check_rows(void (*check)(const struct cpython *row))
{
    for (size_t i = 0; i < cpython_count; i++)
        check(&cpythons[i]);
}

static void check_common(const struct cpython *row)
{
    const struct python_layout *common = &row->common;

    require(row, common->state_thread && common->frame_owner && common->type_qualname);
    require(row, common->code_first_line && common->code_first_line < common->code_instructions);
    require(row, common->ascii_size && common->ascii_size < common->compact_size);
}

static void check_interpreter(const struct cpython *row)
{
    const struct python_layout *common = &row->common;
    const struct published_offsets *published = &row->published;

    if (published->interp_gc) {
        require(row, published->gc_collecting && published->stats_to_collecting);
        require(row, published->interp_modules);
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
        require(row, common->interp_pools && common->interp_features && common->runtime_main);
}

static void check_objects(const struct cpython *row)
{
    const struct object_layout *objects = &row->objects;

    require(row, objects->state_frame && objects->tuple_items);
    require(row, objects->code_stack_size && objects->code_slot_count);
    require(row, objects->generator_state && objects->generator_state < objects->generator_frame);
    require(row, objects->cleared_state && objects->compiled_interning && objects->values);
}

/* One of a frame's pointers is at 0, so an offset that is left out collides with that one. */
static void check_frame(const struct cpython *row)
{
    const struct object_layout *objects = &row->objects;
    const uint16_t offsets[] = {objects->frame_code,     objects->frame_previous,
                                objects->frame_function, objects->frame_globals,
                                objects->frame_object,   row->common.frame_owner};

    for (size_t i = 0; i < G_N_ELEMENTS(offsets); i++) {
        require(row, offsets[i] < objects->frame_slots);
        for (size_t k = 0; k < i; k++)
            require(row, offsets[i] != offsets[k]);
    }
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
    check_rows(check_frame);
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
          TEST(the_versions_named_are_those_with_a_row), TEST(every_free_shows_from_3_13_4))
