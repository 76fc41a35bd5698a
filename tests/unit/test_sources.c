/* Which sources a run has, and the BPF objects behind them. Nothing is loaded. */
#include "collect/sources.h"

#include "probe/meters.h"
#include "runtime/language.h"
#include "unit.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static int starts;
static bool refuses_start;
static const struct bpf_code faults_code = {.name = "faults"}, calls_code = {.name = "calls"};
/* What the kernel has: the code on a tracepoint, and the code whose uprobes are left out. */
static const struct bpf_code *traced;
static GPtrArray *left_out;

void FAKE(kernel_untrace)(struct kernel *kernel, const struct bpf_code *code)
{
    traced = traced == code ? NULL : traced;
}

void FAKE(attachments_leave_out)(struct attachments *all, GPtrArray *codes)
{
    g_clear_pointer(&left_out, g_ptr_array_unref);
    left_out = g_ptr_array_ref(codes);
}

static void *create(const struct context *context)
{
    return (void *)context;
}

static bool start(void *state, GError **error)
{
    starts++;
    traced = &faults_code;
    return !refuses_start;
}

static bool prepare(void *state, struct image *image)
{
    return true;
}

static struct row_meaning describe(void *state, struct image *image, const struct row *row)
{
    return (struct row_meaning){"page", HAS(BYTES)};
}

static const struct source faults = {ORIGIN_PAGES,   &faults_code,       .create = create,
                                     .start = start, .prepare = prepare, .describe = describe};
static const struct source calls = {ORIGIN_NATIVE, &calls_code, .create = create};
static const struct request request = {
    .plan.instruments = {[ORIGIN_NATIVE] = {&calls, .measures = true},
                         [ORIGIN_PAGES] = {&faults, .measures = true}}};

static bool is_probed(const struct bpf_code *code)
{
    return !g_ptr_array_find(left_out, code, NULL);
}

static void an_instrument_stops_and_starts_again_while_another_runs(void **state)
{
    struct sources *sources = sources_new(&request, (struct context){0}, NULL);

    starts = 0;
    for (int round = 1; round <= 3; round++) {
        assert_true(sources_start(sources, EVERY_ORIGIN, NULL));
        assert_int_equal(starts, round);
        assert_true(traced && is_probed(&calls_code));

        sources_stop(sources, 1U << ORIGIN_NATIVE);
        assert_true(traced && !is_probed(&calls_code));

        /* The instrument that still runs is not started twice. */
        assert_true(sources_start(sources, EVERY_ORIGIN, NULL));
        assert_int_equal(starts, round);

        sources_stop(sources, 1U << ORIGIN_PAGES);
        assert_true(!traced && is_probed(&calls_code));
    }
    sources_free(sources);
}

static void a_start_that_fails_midway_leaves_nothing_attached(void **state)
{
    struct sources *sources = sources_new(&request, (struct context){0}, NULL);

    refuses_start = true;
    assert_false(sources_start(sources, 1U << ORIGIN_PAGES, NULL));
    assert_null(traced);
    refuses_start = false;
    assert_true(sources_start(sources, 1U << ORIGIN_PAGES, NULL));
    assert_non_null(traced);
    sources_free(sources);
}

static void a_source_need_not_be_a_uprobe(void **state)
{
    struct sources *sources = sources_new(&request, (struct context){0}, NULL);
    struct image *image = image_new(1, 100, "server");

    starts = 0;
    assert_true(sources_start(sources, EVERY_ORIGIN, NULL));
    assert_int_equal(starts, 1);
    assert_true(sources_prepare(sources, image));

    assert_string_equal(
        sources_describe(sources, image, &(struct row){.origin = ORIGIN_PAGES}).type, "page");
    image_free(image);
    sources_free(sources);
}

/* `places` has, for each map's name, its place among the shared ones from 1, or -1. */
static void check_sharing(GHashTable *places, const struct bpf_code *code)
{
    struct opened_object object = code->open(&(struct config){0}, NULL);
    struct bpf_map *map;

    bpf_object__for_each_map (map, *object.skeleton->obj) {
        int place = -1, known = GPOINTER_TO_INT(g_hash_table_lookup(places, bpf_map__name(map)));

        for (int i = 0; i < MAX_SHARED_MAPS; i++)
            place = object.shared[i] == map ? i + 1 : place;
        if (known && (place < 0 || place != known) && !bpf_map__is_internal(map))
            fail_msg("%s has its own %s; see bpf/registry.h", code->name, bpf_map__name(map));
        g_hash_table_insert(places, g_strdup(bpf_map__name(map)), GINT_TO_POINTER(place));
    }
    bpf_object__destroy_skeleton(object.skeleton);
    free(object.typed);
}

static void a_map_that_two_objects_have_is_shared(void **state)
{
    g_autoptr(GHashTable) places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) codes = g_hash_table_new(NULL, NULL);

    g_hash_table_add(codes, (void *)&process_code);
    g_hash_table_add(codes, (void *)&clock_code);
    for (const struct source *const *source = all_sources; *source; source++)
        g_hash_table_add(codes, (void *)(*source)->code);
    for (const struct language *const *language = languages; *language; language++)
        if ((*language)->source.code)
            g_hash_table_add(codes, (void *)(*language)->source.code);
    FOR_EACH_VALUE (const struct bpf_code, code, codes)
        check_sharing(places, code);
    assert_true(GPOINTER_TO_INT(g_hash_table_lookup(places, "rows")) > 0);
}

RUN_TESTS(TEST(an_instrument_stops_and_starts_again_while_another_runs),
          TEST(a_start_that_fails_midway_leaves_nothing_attached),
          TEST(a_source_need_not_be_a_uprobe), TEST(a_map_that_two_objects_have_is_shared))
