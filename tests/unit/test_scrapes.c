/* What scrapers are told of a profile whose estimates and samples change between scrapes. */
#include "profiles.h"

#include "profile/checkpoint.h"
#include "profile/trim.h"
#include "report/http/metrics.h"
#include "report/http/stack_series.h"
#include "report/pprof.h"

struct said {
    uint64_t number;
    int64_t bytes;
};

static struct said scrape_one(struct stack_series *all, const struct profile *profile)
{
    g_auto(Selection) scrape = stack_series_scrape(all, profile);
    const struct sample *sample = scrape.samples->pdata[0];

    return (struct said){sample->serial, sample->counters.value[BYTES]};
}

static void test_a_series_waits_for_an_estimate_that_fell(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = profile_new();
    g_autoptr(GPtrArray) checkpoints = g_ptr_array_new();
    struct stack_series *all = stack_series_new(GO_COUNTERS, checkpoints);
    int64_t *bytes =
        &add_sample(profile, add_process(profile, "a"), "f", 1, 100)->counters.value[BYTES];

    assert_int_equal(scrape_one(all, profile).bytes, 100);
    *bytes = 60;
    assert_int_equal(scrape_one(all, profile).bytes, 100);
    *bytes = 130;
    assert_int_equal(scrape_one(all, profile).bytes, 130);
    stack_series_free(all);
}

static void test_a_new_label_begins_a_series_without_the_past(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = profile_new();
    g_autoptr(GPtrArray) checkpoints = g_ptr_array_new();
    struct stack_series *all = stack_series_new(GO_COUNTERS, checkpoints);
    struct sample *sample = add_sample(profile, add_process(profile, "a"), "f", 1, 100);
    struct said exact = scrape_one(all, profile);

    profile->quality.method = METHOD_BURSTS;
    sample->counters.value[BYTES] += 7;

    struct said estimated = scrape_one(all, profile);

    assert_int_not_equal(estimated.number, exact.number);
    assert_int_equal(estimated.bytes, 7);
    sample->process->comm = profile_string(profile, "renamed");
    sample->counters.value[BYTES] += 5;
    assert_int_equal(scrape_one(all, profile).bytes, 5);
    stack_series_free(all);
}

static bool metrics_have(struct metrics *metrics, const struct profile *profile, const char *line)
{
    g_autofree char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    metrics_write(out, metrics, profile);
    assert_int_equal(fclose(out), 0);
    return strstr(text, line) != NULL;
}

static void test_collectors_are_added_up_and_never_fall(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = profile_new();
    g_autoptr(GPtrArray) checkpoints = g_ptr_array_new();
    struct metrics *metrics = metrics_new(BY(KEY_REGION), checkpoints);
    struct gc_figures *ended = profile_add_gc(profile, 0, 0, 2);
    struct gc_figures *running = profile_add_gc(profile, 100, 0, 2);
    const char *total = "allocprof_gc_pause_seconds_total{generation=\"2\"} 3.000000005\n";

    ended->pause_ns = 1000000005, ended->longest_pause_ns = 30;
    running->pause_ns = 2000000000, running->longest_pause_ns = 20;
    assert_true(metrics_have(metrics, profile, total));
    assert_true(metrics_have(metrics, profile, "pause_seconds{generation=\"2\"} 0.000000030\n"));
    assert_false(metrics_have(metrics, profile, "gc_collections"));
    running->pause_ns /= 2;
    assert_true(metrics_have(metrics, profile, total));
    metrics_free(metrics);
}

static void test_only_so_many_series_rest(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = profile_new();
    g_autoptr(GPtrArray) checkpoints = g_ptr_array_new();
    struct metrics *metrics = metrics_new(BY(KEY_REGION), checkpoints);

    for (int round = 0; round < 6; round++) {
        struct profile_process *process = add_process(profile, "a");

        for (int i = 0; i < MAX_METRIC_ROWS - 1; i++) {
            g_autofree char *name = g_strdup_printf("f%d_%d", round, i);

            add_sample(profile, process, name, 1, 8);
        }
        assert_true(metrics_have(metrics, profile, "allocprof_rows "));
        process->ended = true;
        profile_trim(profile, (struct trim_rules){.limit = 0, .checkpoints = checkpoints});
    }
    struct profile_process *process = add_process(profile, "a");

    assert_true(metrics_have(metrics, profile, "allocprof_rows 1\n"));
    add_sample(profile, process, "f0_0", 1, 8);
    add_sample(profile, process, "f5_0", 1, 8);
    assert_true(metrics_have(metrics, profile, "bytes_total{region=\"app:f0_0\"} 8\n"));
    assert_true(metrics_have(metrics, profile, "bytes_total{region=\"app:f5_0\"} 16\n"));
    metrics_free(metrics);
}

RUN_TESTS(TEST(test_a_series_waits_for_an_estimate_that_fell),
          TEST(test_a_new_label_begins_a_series_without_the_past),
          TEST(test_collectors_are_added_up_and_never_fall), TEST(test_only_so_many_series_rest))
