/* Writing a profile, and reading it back. */
#include "profiles.h"

#include "report/saved/saved.h"

static GString *example(void)
{
    g_autoptr(profile_t) profile = profile_new();
    struct profile_process *process = add_process(profile, "a \"}] \\");

    add_sample(profile, process, "xmalloc f main", 1, (1LL << 53) + 1)->type = "é";
    add_sample(profile, process, "g main", 2, 7)->stack->truncated = true;
    profile_special_sample(profile, &profile->data.lost, "[lost]")->counters =
        (struct counters){ALLOCATION_COUNTERS, {1, 2}};
    profile_add_gc(profile, 100, 0, 2)->collections = 4;
    diagnose(&profile->quality, DIAG_NOT_COVERED, 7, "a warning");
    profile->quality.method = METHOD_SAMPLING;
    profile->quality.has_interval = HAS(BYTES);
    profile->quality.interval[BYTES] = (struct interval){5, 9};
    return render(&json_format, profile, BY(KEY_TYPE, KEY_REGION));
}

/* NULL if it reads. */
static char *complaint_about(const char *text, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *exact = g_memdup2(text, MAX(size, 1));
    struct saved saved;

    saved_parse(&saved, "p", exact, size, &error);
    saved_release(&saved);
    return error ? g_strdup(error->message) : NULL;
}

static void test_it_reads_back_as_it_was(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) text = example();
    struct saved saved;

    assert_true(saved_parse(&saved, "p", text->str, text->len, NULL));
    assert_int_equal(profile_totals(saved.profile).value[BYTES], (1LL << 53) + 10);
    assert_text(g_string_free(render(&json_format, saved.profile, &saved.view), FALSE), text->str);
    saved_release(&saved);
}

static void test_a_cut_at_any_byte_is_named(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) text = example();

    assert_text(complaint_about(text->str, 0), "p is empty");
    for (size_t size = 1; size < text->len - 1; size++)
        assert_text(complaint_about(text->str, size),
                    "p is cut off: its JSON ends early; copy it again");
}

static void test_damage_is_named(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][3] = {
        {"\"stack\": 0", "\"stack\": 9", "\"stack\" is out of range"},
        {"\"process\": 0", "\"process\": -1", "\"process\" is out of range"},
        {"\"frames\": [0, 1, 2]", "\"frames\": []", "a stack has no frames"},
        {"\"bytes\": 7", "\"bytes\": 7.5", "\"bytes\" is not a whole number"},
        {"\"bytes\": 7", "\"bytes\": 4611686018427387903", "the sum of \"bytes\" is out of range"},
        {"\"name\": \"f\"", "\"name\": 1", "\"name\" is not a string"},
        {"\"truncated\": true", "\"truncated\": 1", "\"truncated\" is neither true nor false"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) text = example();

        assert_true(g_string_replace(text, cases[i][0], cases[i][1], 0) > 0);

        g_autofree char *complaint = complaint_about(text->str, text->len);

        assert_true(g_str_has_prefix(complaint, "p is damaged at line "));
        assert_string_equal(strstr(complaint, ": ") + 2, cases[i][2]);
    }
}

RUN_TESTS(TEST(test_it_reads_back_as_it_was), TEST(test_a_cut_at_any_byte_is_named),
          TEST(test_damage_is_named))
