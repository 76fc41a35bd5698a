#include "profiles.h"

#include <inttypes.h>

#include "report/labels.h"

static char *rows_of(const struct profile *profile, const struct view *view)
{
    g_autoptr(GPtrArray) groups = selection_group(ALL_OF(profile), view);
    GString *text = g_string_new(NULL);

    for (guint i = 0; i < groups->len; i++) {
        const struct group *group = groups->pdata[i];
        g_autofree char *label = key_label(&group->key, view->keys[0], NULL);

        g_string_append_printf(text, "%s%s=%" PRId64, i ? " " : "", label,
                               group->counters.value[view->metric]);
    }
    return g_string_free(text, FALSE);
}

static struct profile *example(void)
{
    struct profile *profile = profile_new();

    add_sample(profile, add_process(profile, "a"), "xmalloc parse parse main", 1, 100);
    add_sample(profile, add_process(profile, "a"), "parse main", 2, 20)->type = "Token";
    add_sample(profile, profile->data.processes->pdata[0], "print main", 50, 3);
    add_sample(profile, profile->data.processes->pdata[0], "idle main", 0, 0);
    return profile;
}

static void test_keys_and_metrics(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = example();
    struct view *by_allocs = BY(KEY_REGION);

    by_allocs->metric = ALLOCS;
    assert_text(rows_of(profile, BY(KEY_REGION)), "app:parse=120 app:print=3");
    assert_text(rows_of(profile, by_allocs), "app:print=50 app:parse=3");
    assert_text(rows_of(profile, BY(KEY_TYPE)), "[native]=103 Token=20");
    assert_text(rows_of(profile, BY(KEY_PROCESS)), "a (100)=103 a (101)=20");
    assert_text(rows_of(profile, BY(KEY_MODULE, KEY_PROCESS)), "app=103 app=20");
}

static void test_equal_rows_are_in_the_order_of_their_keys(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = profile_new();
    struct profile_process *process = add_process(profile, "a");

    add_sample(profile, process, "f", 1, 8)->type = "B";
    add_sample(profile, process, "f", 1, 8)->type = "A";
    assert_text(rows_of(profile, BY(KEY_TYPE, KEY_REGION)), "A=8 B=8");
}

static void test_recursion_counts_once(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = example();
    struct view *view = BY(KEY_REGION);

    view->cumulative = true;
    assert_text(rows_of(profile, view), "app:main=123 app:parse=120 app:print=3");
}

static void test_skipped_functions_charge_their_callers(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = example();
    g_autoptr(GPtrArray) skip = g_ptr_array_new();
    struct view *view = BY(KEY_REGION);

    view->skip = skip;
    g_ptr_array_add(skip, "pa*");
    assert_text(rows_of(profile, view), "app:main=120 app:print=3");
    g_ptr_array_add(skip, "app:*");
    assert_text(rows_of(profile, view), "app:main=123");
}

static void test_a_merged_peak_is_at_most_the_total_peak(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = example();
    struct view *view = BY(KEY_REGION);

    for (int i = 0; i < 3; i++)
        ((struct sample *)profile->data.samples->pdata[i])->counters.value[PEAK_BYTES] = 10;
    profile->data.peak_bytes = 15;
    view->metric = PEAK_BYTES;
    assert_text(rows_of(profile, view), "app:parse=15 app:print=10");
}

RUN_TESTS(TEST(test_keys_and_metrics), TEST(test_equal_rows_are_in_the_order_of_their_keys),
          TEST(test_recursion_counts_once), TEST(test_skipped_functions_charge_their_callers),
          TEST(test_a_merged_peak_is_at_most_the_total_peak))
