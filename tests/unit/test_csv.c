#include "profiles.h"

static char *csv_of(const struct profile *profile, const struct view *view)
{
    return g_string_free(render(&csv_format, profile, view), FALSE);
}

static void test_what_was_not_measured_is_empty(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = profile_new();
    struct profile_process *process = add_process(profile, "a");

    add_sample(profile, process, "f", 1, 8);
    add_sample(profile, process, "g", 2, 4)->counters.measured |= HAS(TASKS);
    assert_text(csv_of(profile, BY(KEY_PROCESS, KEY_REGION)),
                "process,pid,region,file,line,allocs,bytes,tasks\n"
                "\"a\",100,\"app:f\",,,1,8,\n"
                "\"a\",100,\"app:g\",,,2,4,0\n");
}

static void test_no_name_is_a_formula(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"=1+1", "'=1+1"}, {"+1", "'+1"},   {"-1", "'-1"},          {"@A", "'@A"},
        {" =1", "' =1"},   {"\t=1", "?=1"}, {"a\",=1", "a\"\",=1"}, {"", ""},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(profile_t) profile = profile_new();
        g_autofree char *expected =
            g_strdup_printf("process,pid,allocs,bytes\n\"%s\",100,1,8\n", cases[i][1]);

        add_sample(profile, add_process(profile, cases[i][0]), "f", 1, 8);
        assert_text(csv_of(profile, BY(KEY_PROCESS)), expected);
    }
}

static void test_estimates_have_a_column(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = profile_new();

    add_sample(profile, add_process(profile, "a"), "f", 1, 8);
    profile->quality.estimated = true;
    assert_text(csv_of(profile, BY(KEY_MODULE)),
                "module,allocs,bytes,estimated\n\"app\",1,8,\"partly\"\n");
}

RUN_TESTS(TEST(test_what_was_not_measured_is_empty), TEST(test_no_name_is_a_formula),
          TEST(test_estimates_have_a_column))
