/* Freeing the names that a profile no longer uses, and bounding its warnings. */
#include "profiles.h"

#include "profile/trim.h"
#include "profile/unused.h"

static guint free_unused(struct profile *profile, const struct frame *kept)
{
    g_autoptr(GHashTable) in_use = g_hash_table_new(NULL, NULL);

    use_frame(in_use, kept);
    return profile_free_unused(profile, in_use);
}

static void test_ever_new_functions_of_ended_processes_level_off(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = profile_new();
    guint most = 0, used = 0;

    for (int i = 0; i < 5000; i++) {
        g_autofree char *stack = g_strdup_printf("f%d g%d", i, i);
        struct profile_process *process = add_process(profile, "a");

        process->ended = true;
        add_sample(profile, process, stack, 1, 1);
        profile_trim(profile, (struct trim_rules){.limit = 10});
        if (profile_may_have_unused(profile, used, 10))
            used = free_unused(profile, NULL);
        most = MAX(most, g_hash_table_size(profile->names.strings) +
                             g_hash_table_size(profile->names.frames) +
                             g_hash_table_size(profile->names.functions));
    }
    /* Ten samples of two frames, each with a function, a name and a region; and some slack. */
    assert_in_range(most, 10, 2 * 10 * 2 * 4);
    assert_int_equal(profile_totals(profile).value[BYTES], 5000);
}

static void test_what_is_listed_or_lasting_stays(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = profile_new();
    const struct frame *listed = profile_placeholder(profile, "listed");
    const char *lasting = profile_name(profile, "lasting");

    profile_placeholder(profile, "forgotten");
    assert_ptr_equal(profile_string(profile, "lasting"), lasting);
    profile_name(profile, "lasting");
    free_unused(profile, listed);
    assert_string_equal(listed->function->name, "listed");
    assert_string_equal(lasting, "lasting");
    assert_int_equal(g_hash_table_size(profile->names.strings), 2);
}

static void test_builds_keep_their_row_while_one_is_in_use(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = profile_new();
    struct function source = {.module = "app", .name = "f", .build_id = "01"};
    const struct function *old = profile_function(profile, source);

    source.build_id = "02";

    const struct function *new = profile_function(profile, source);

    free_unused(profile, profile_frame(profile, new, NULL, 0));
    assert_ptr_not_equal(new, old);
    assert_ptr_equal(row_function(new), row_function(old));
    free_unused(profile, NULL);
    new = profile_function(profile, source);
    assert_ptr_equal(row_function(new), new);
}

static void test_only_the_latest_warnings_of_a_kind_are_kept(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = profile_new();
    const GPtrArray *all = profile->quality.diagnostics;

    diagnose(&profile->quality, DIAG_DEBUGGER, 1, "first");
    for (int pid = 1; pid <= 1500; pid++)
        diagnose(&profile->quality, DIAG_KILLED, pid, "%d", pid);
    assert_int_equal(quality_count(&profile->quality, DIAG_DEBUGGER), 1);
    assert_int_equal(quality_count(&profile->quality, DIAG_KILLED), 1000);
    assert_int_equal(((struct diagnostic *)all->pdata[all->len - 1])->pid, 1500);
}

RUN_TESTS(TEST(test_ever_new_functions_of_ended_processes_level_off),
          TEST(test_what_is_listed_or_lasting_stays),
          TEST(test_builds_keep_their_row_while_one_is_in_use),
          TEST(test_only_the_latest_warnings_of_a_kind_are_kept))
