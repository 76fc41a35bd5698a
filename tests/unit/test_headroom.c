#include <glib/gstdio.h>

#include "target/memory/headroom.h"
#include "unit.h"

#define MIB (1 << 20)
#define V2 "30 1 0:26 / @ rw shared:4 - cgroup2 cgroup2 rw\n"
#define V1 "31 1 0:27 /pod @ rw - cgroup cgroup rw,cpu,memory\n"

static char *top;
static GPtrArray *made;

/* Each # in the text stands for the next figure, which is in MiB. */
static void put(const char *name, const char *text, ...)
{
    char *path = g_build_filename(top, name, NULL);
    g_autoptr(GString) content = g_string_new(NULL);
    va_list figures;

    va_start(figures, text);
    for (; *text; text++) {
        if (*text == '#')
            g_string_append_printf(content, "%lld", (long long)va_arg(figures, int) * MIB);
        else
            g_string_append_c(content, *text);
    }
    va_end(figures);
    if (content->len)
        assert_true(g_file_set_contents_full(path, content->str, -1, 0, 0600, NULL));
    else
        assert_int_equal(g_mkdir(path, 0700), 0);
    g_ptr_array_add(made, path);
}

static int make_top(void **state G_GNUC_UNUSED)
{
    made = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(made, top = g_dir_make_tmp("headroom-XXXXXX", NULL));
    put("a", "");
    put("a/us", "");
    return 0;
}

static int remove_top(void **state G_GNUC_UNUSED)
{
    for (guint i = made->len; i-- > 0;)
        g_remove(made->pdata[i]);
    g_ptr_array_unref(made);
    return 0;
}

static struct headroom *find(const char *mount, const char *ours, const char *targets)
{
    g_autoptr(GString) mounts = g_string_new(mount);

    g_string_replace(mounts, "@", top, 0);
    return headroom_find(mounts->str, ours, targets);
}

static bool fits(const char *mount, const char *ours, const char *targets, int mib)
{
    struct headroom *headroom = find(mount, ours, targets);
    bool has_room = headroom_check(headroom, (int64_t)mib * MIB, NULL);

    headroom_free(headroom);
    return has_room;
}

static void only_the_limits_of_shared_groups_count(void **state G_GNUC_UNUSED)
{
    put("a/memory.max", "#\n", 500);
    put("a/memory.high", "max\n");
    put("a/memory.current", "#\n", 300);
    put("a/us/memory.high", "#\n", 100);
    put("a/us/memory.current", "#\n", 10);
    assert_true(fits(V2, "0::/a/us\n", "0::/a/us\n", 70));
    assert_false(fits(V2, "0::/a/us\n", "0::/a/us/worker\n", 90));
    assert_true(fits(V2, "0::/a/us\n", "0::/a/user\n", 180));
    assert_false(fits(V2, "0::/a/us\n", "0::/a/user\n", 200));
    assert_null(find(V2, "0::/a/us\n", "0::/ab\n"));
}

static void a_containers_root_is_shared_only_with_those_inside(void **state G_GNUC_UNUSED)
{
    put("memory.max", "#\n", 100);
    put("memory.current", "#\n", 50);
    assert_false(fits(V2, "0::/\n", "0::/a\n", 50));
    assert_null(find(V2, "0::/\n", "0::/../other\n"));
    assert_null(find("", "0::/\n", "0::/\n"));
}

static void clean_cache_is_room(void **state G_GNUC_UNUSED)
{
    put("a/memory.max", "#\n", 500);
    put("a/memory.current", "#\n", 500);
    put("a/memory.stat", "file #\nfile_dirty #\ninactive_file #\nactive_file #\nshmem #\n", 400, 40,
        100, 140, 160);
    assert_true(fits(V2, "0::/a\n", "0::/a\n", 180));
    assert_false(fits(V2, "0::/a\n", "0::/a\n", 200));
}

static void version_1_comes_first_and_limits_swap_too(void **state G_GNUC_UNUSED)
{
    const char *groups = "5:pids:/\n4:cpu,memory:/pod/a\n0::/\n";

    put("a/memory.stat",
        "inactive_file #\nhierarchical_memory_limit #\nhierarchical_memsw_limit #\n"
        "total_inactive_file #\n",
        1, 500, 600, 100);
    put("a/memory.usage_in_bytes", "#\n", 400);
    put("a/memory.memsw.usage_in_bytes", "#\n", 400);
    assert_true(fits(V1 V2, groups, groups, 180));
    assert_false(fits(V1 V2, groups, groups, 200));
    put("a/memory.memsw.usage_in_bytes", "#\n", 550);
    assert_false(fits(V1 V2, groups, groups, 180));
}

static void usage_is_read_anew_and_a_refusal_lasts(void **state G_GNUC_UNUSED)
{
    g_autoptr(GError) error = NULL;

    put("a/memory.max", "#\n", 500);
    put("a/memory.current", "#\n", 100);

    struct headroom *headroom = find(V2, "0::/a\n", "0::/a\n");

    assert_true(headroom_check(headroom, 0, NULL));
    put("a/memory.current", "#\n", 497);
    assert_false(headroom_check(headroom, 0, NULL));
    put("a/memory.current", "#\n", 100);
    assert_false(headroom_check(headroom, 0, &error));
    assert_true(g_error_matches(error, HEADROOM_ERROR, STATUS_FAILURE));
    assert_non_null(strstr(error->message, "3.0 MiB of the limit of 500.0 MiB"));
    headroom_free(headroom);
}

#define IN_GROUPS(test) cmocka_unit_test_setup_teardown(test, make_top, remove_top)

RUN_TESTS(IN_GROUPS(only_the_limits_of_shared_groups_count),
          IN_GROUPS(a_containers_root_is_shared_only_with_those_inside),
          IN_GROUPS(clean_cache_is_room), IN_GROUPS(version_1_comes_first_and_limits_swap_too),
          IN_GROUPS(usage_is_read_anew_and_a_refusal_lasts))
