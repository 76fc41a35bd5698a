/* Which process advice on a whole profile is for. */
#include "profiles.h"

#include "profile/advice.h"

static void test_advice_is_for_the_busiest_process(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = profile_new();
    struct profile_process *shell = add_process(profile, "sh"), *busy = add_process(profile, "app");

    add_sample(profile, shell, "parse main", 5, 50);
    add_sample(profile, shell, "expand main", 5, 50);
    add_sample(profile, busy, "spin main", 1000000, 8000000);

    g_autofree char *advice = advice_on_bursts(profile, true);
    g_autofree char *target = g_strdup_printf("-p %d'", busy->pid);

    assert_non_null(strstr(advice, target));
}

RUN_TESTS(TEST(test_advice_is_for_the_busiest_process))
