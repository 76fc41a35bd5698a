/* Trimming, and the readers that compare a profile with what it was before. */
#include "profiles.h"

#include "profile/checkpoint.h"
#include "profile/excerpt.h"
#include "profile/history.h"
#include "profile/holdings.h"
#include "profile/narrow.h"
#include "profile/trim.h"
#include "report/http/metrics.h"
#include "report/saved/saved.h"

/* One running process with 1 byte, and three ended ones with 10, 100 and 1000. */
static struct profile *example(void)
{
    struct profile *profile = profile_new();

    for (int64_t bytes = 1; bytes <= 1000; bytes *= 10) {
        struct profile_process *process = add_process(profile, "a");

        process->ended = bytes > 1;
        add_sample(profile, process, bytes == 10 ? "small" : "work", 1, bytes);
    }
    return profile;
}

static int64_t *bytes_of(const struct profile *profile, guint sample)
{
    return &((struct sample *)profile->data.samples->pdata[sample])->counters.value[BYTES];
}

static void test_only_the_smallest_of_ended_processes_go(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = example();

    profile_trim(profile, (struct trim_rules){.limit = 3});
    assert_int_equal(profile->data.samples->len, 4);
    profile_trim(profile, (struct trim_rules){.limit = 2});
    assert_null(profile->data.other);
    assert_int_equal(profile->data.samples->len, 3);
    profile_trim(profile, (struct trim_rules){.limit = 1});
    assert_int_equal(profile->data.other->counters.value[BYTES], 10);
    assert_int_equal(profile_totals(profile).value[BYTES], 1111);
    assert_int_equal(profile->data.processes->len, 2);
    /* Those of "work" and of [other]. */
    assert_int_equal(g_hash_table_size(profile->names.stacks), 2);
}

static void test_a_spared_process_stays_whole(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = example();
    g_autoptr(GHashTable) spared = g_hash_table_new(NULL, NULL);
    struct profile_process *smallest = profile->data.processes->pdata[1];
    struct profile_process *empty = add_process(profile, "b");

    empty->ended = true;
    g_hash_table_add(spared, smallest);
    g_hash_table_add(spared, empty);
    profile_trim(profile, (struct trim_rules){.limit = 0, .spared = spared});
    assert_int_equal(profile->data.other->counters.value[BYTES], 1100);
    assert_int_equal(profile->data.processes->len, 3);
    assert_int_equal(smallest->samples, 1);
}

static void test_callers_go_before_the_function(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = profile_new();
    struct profile_process *process = add_process(profile, "a");

    process->ended = true;
    for (int i = 0; i < 40; i++) {
        g_autofree char *caller = g_strdup_printf("caller%d", i);
        g_autoptr(GPtrArray) frames = g_ptr_array_new();

        g_ptr_array_add(frames, (void *)profile_placeholder(profile, i % 2 ? "odd" : "even"));
        g_ptr_array_add(frames, (void *)profile_placeholder(profile, caller));
        profile_add_sample(profile, process, frames, false)->counters.value[BYTES] = i;
    }
    profile_trim(profile, (struct trim_rules){.limit = 4});
    assert_null(profile->data.other);
    assert_int_equal(profile->data.samples->len, 4);
    assert_int_equal(profile_totals(profile).value[BYTES], 39 * 40 / 2);
    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples)
        assert_int_equal(sample->stack->depth == 2, sample->counters.value[BYTES] / 2 == 19);
}

static void test_trimming_is_not_taken_for_growth(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = example();
    g_autoptr(GPtrArray) checkpoints = g_ptr_array_new();
    struct checkpoint *checkpoint = checkpoint_take(profile, checkpoints);

    *bytes_of(profile, 0) += 2;
    *bytes_of(profile, 1) += 5;
    for (int limit = 2; limit >= 0; limit--) {
        profile_trim(profile, (struct trim_rules){.limit = limit, .checkpoints = checkpoints});

        g_auto(Selection) change = change_since(checkpoint, profile);

        assert_int_equal(change.samples->len, 2);
        assert_int_equal(selection_totals(&change).value[BYTES], 7);
    }
    checkpoint_free(checkpoint);
}

static void assert_scrape_has(struct metrics *metrics, const struct profile *profile,
                              const char *line)
{
    g_autofree char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    metrics_write(out, metrics, profile);
    fclose(out);
    if (!strstr(text, line))
        fail_msg("no %s in %s", line, text);
}

#define WORK "\nallocprof_top_allocated_bytes_total{region=\"app:work\"} "

static void test_a_counter_of_prometheus_never_falls(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = example();
    g_autoptr(GPtrArray) checkpoints = g_ptr_array_new();
    struct metrics *metrics = metrics_new(BY(KEY_REGION), checkpoints);
    int64_t *running = bytes_of(profile, 0);

    assert_scrape_has(metrics, profile, WORK "1101\n");
    profile_trim(profile, (struct trim_rules){.limit = 0, .checkpoints = checkpoints});
    *running += 20;
    assert_scrape_has(metrics, profile, WORK "1121\n");
    /* An estimate is revised. */
    *running -= 5;
    assert_scrape_has(metrics, profile, WORK "1121\n");
    assert_scrape_has(metrics, profile, "\nallocprof_allocated_bytes_total 1131\n");
    *running += 6;
    assert_scrape_has(metrics, profile, WORK "1122\n");
    assert_scrape_has(metrics, profile, "bytes_total{region=\"[other]\"} 0\n");
    metrics_free(metrics);
}

static void test_metrics_mark_estimates(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = example();
    g_autoptr(GPtrArray) checkpoints = g_ptr_array_new();
    struct metrics *metrics = metrics_new(BY(KEY_REGION), checkpoints);

    assert_scrape_has(metrics, profile, "\nallocprof_estimated{method=\"none\"} 0\n");
    profile->quality.method = METHOD_BURSTS;
    profile->quality.has_interval = HAS(BYTES);
    profile->quality.interval[BYTES] = (struct interval){900, 1300};
    assert_scrape_has(metrics, profile, "\nallocprof_estimated{method=\"bursts\"} 1\n");
    assert_scrape_has(metrics, profile, "_total_bound{counter=\"bytes\",end=\"high\"} 1300\n");
    metrics_free(metrics);
}

static struct sample *add_pages(struct profile *profile, struct profile_process *process,
                                int64_t bytes)
{
    struct sample *sample = add_sample(profile, process, "work", 0, 0);

    sample->counters = (struct counters){HAS(RESIDENT_BYTES), {[RESIDENT_BYTES] = bytes}};
    return sample;
}

static void test_ended_processes_do_not_hide_a_change(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = profile_new();
    struct profile_process *victim = add_process(profile, "a"), *ended = add_process(profile, "b");
    struct sample *growing = add_pages(profile, victim, 10);
    const struct view view = {.last_us = 1};

    ended->ended = true;
    for (int i = 0; i < 2000; i++)
        add_pages(profile, ended, 1000);
    profile->data.measured = HAS(RESIDENT_BYTES);
    history_record(profile);
    growing->counters.value[RESIDENT_BYTES] += 7;
    profile->run.duration_ns = 5000;

    struct profile *excerpt = profile_excerpt(profile, victim);
    struct selection both[] = {profile_narrow(profile, &view), profile_narrow(excerpt, &view)};

    for (int i = 0; i < 2; i++) {
        assert_int_equal(
            ((struct sample *)both[i].samples->pdata[0])->counters.value[RESIDENT_BYTES], 7);
        assert_int_equal(selection_totals(&both[i]).value[RESIDENT_BYTES], 7);
        selection_release(&both[i]);
    }
    profile_free(excerpt);
}

static void test_an_excerpt_has_only_what_is_about_its_process(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = example();
    struct sample *own = profile->data.samples->pdata[2];
    int pid = own->process->pid;

    sample_add_holding(own, &(struct holding){.holder = "table"});
    profile_add_gc(profile, pid, 0, 2)->collections = 4;
    profile_add_gc(profile, pid + 1, 0, 2);
    diagnose(&profile->quality, DIAG_KILLED, pid, "about it");
    diagnose(&profile->quality, DIAG_KILLED, pid + 1, "about another");
    diagnose(&profile->quality, DIAG_KILLED, 0, "about all");
    profile->quality.method = METHOD_SAMPLING;
    profile->quality.has_interval = HAS(BYTES);

    g_autoptr(GString) before = render(&json_format, profile, BY(KEY_PROCESS));
    struct profile *excerpt = profile_excerpt(profile, own->process);
    g_autoptr(GString) text = render(&json_format, excerpt, BY(KEY_PROCESS));
    struct saved saved;

    profile_free(excerpt);
    assert_text(g_string_free(render(&json_format, profile, BY(KEY_PROCESS)), FALSE), before->str);
    assert_true(saved_parse(&saved, "p", text->str, text->len, NULL));
    assert_int_equal(profile_totals(saved.profile).value[BYTES], 100);
    assert_int_equal(saved.profile->data.processes->len, 1);
    assert_int_equal(saved.profile->data.gc->len, 1);
    assert_int_equal(saved.profile->quality.method, METHOD_SAMPLING);
    assert_int_equal(saved.profile->quality.has_interval, 0);
    assert_non_null(strstr(text->str, "\"warnings\": [\"about it\", \"about all\"]"));
    assert_non_null(strstr(text->str, "\"holder\": \"table\""));
    saved_release(&saved);
}

RUN_TESTS(TEST(test_an_excerpt_has_only_what_is_about_its_process),
          TEST(test_ended_processes_do_not_hide_a_change),
          TEST(test_only_the_smallest_of_ended_processes_go),
          TEST(test_a_spared_process_stays_whole), TEST(test_callers_go_before_the_function),
          TEST(test_trimming_is_not_taken_for_growth),
          TEST(test_a_counter_of_prometheus_never_falls), TEST(test_metrics_mark_estimates))
