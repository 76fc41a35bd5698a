/* Which sources a run has, and the BPF objects behind them. Nothing is loaded. */
#include "collect/sources.h"

#include "probe/meters.h"
#include "runtime/language.h"
#include "unit.h"

static int attach_calls;

static void *create(const struct context *context)
{
    return (void *)context;
}

static bool attach(void *state G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
    return ++attach_calls;
}

static bool prepare(void *state G_GNUC_UNUSED, struct image *image G_GNUC_UNUSED)
{
    return true;
}

static struct row_meaning describe(void *state G_GNUC_UNUSED, struct image *image G_GNUC_UNUSED,
                                   const struct row *row G_GNUC_UNUSED)
{
    return (struct row_meaning){"page", HAS(BYTES)};
}

static void a_source_need_not_be_a_uprobe(void **state G_GNUC_UNUSED)
{
    const struct source faults = {.origin = ORIGIN_NATIVE,
                                  .create = create,
                                  .attach = attach,
                                  .prepare = prepare,
                                  .describe = describe};
    const struct mode mode = {.sources = {&faults}};
    const struct request request = {.mode = &mode, .runtimes = ~0U};
    struct sources *sources = sources_new(&request, (struct context){0});
    struct image *image = image_new(1, 100, "server");

    assert_true(sources_attach(sources, NULL));
    assert_int_equal(attach_calls, 1);
    assert_true(sources_prepare(sources, image));

    assert_string_equal(sources_describe(sources, image, &(struct row){0}).type, "page");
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

static void a_map_that_two_objects_have_is_shared(void **state G_GNUC_UNUSED)
{
    g_autoptr(GHashTable) places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) codes = g_hash_table_new(NULL, NULL);

    g_hash_table_add(codes, (void *)&process_code);
    g_hash_table_add(codes, (void *)&clock_code);
    g_hash_table_add(codes, (void *)pages_source.code);
    for (const struct mode *const *mode = modes; *mode; mode++)
        for (const struct source *const *source = (*mode)->sources; *source; source++)
            g_hash_table_add(codes, (void *)(*source)->code);
    for (const struct language *const *language = languages; *language; language++)
        if ((*language)->source.code)
            g_hash_table_add(codes, (void *)(*language)->source.code);
    FOR_EACH_VALUE (const struct bpf_code, code, codes)
        check_sharing(places, code);
    assert_true(GPOINTER_TO_INT(g_hash_table_lookup(places, "rows")) > 0);
}

RUN_TESTS(TEST(a_source_need_not_be_a_uprobe), TEST(a_map_that_two_objects_have_is_shared))
