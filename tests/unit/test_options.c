#include "profiles.h"

#include "cli/options.h"

/* `options` points into the words, so they last until the next call. */
static bool parse(struct options *options, const char *line)
{
    static GStrv words;
    g_autofree char *command = g_strconcat("allocprof ", line, NULL);

    g_strfreev(words);
    words = g_strsplit(command, " ", -1);
    return options_parse(options, (int)g_strv_length(words), words, NULL);
}

static void test_values(void **state G_GNUC_UNUSED)
{
    struct options options;

    assert_true(parse(&options, "-p 1,2 -d 1.5m -i 500ms --sample 2MiB -m live-bytes -o a.csv.gz"));
    assert_int_equal(options.request.pids->len, 2);
    assert_int_equal(options.request.duration_us, 90000000);
    assert_int_equal(options.request.interval_us, 500000);
    assert_int_equal(options.request.plan.sample_bytes, 2097152);
    assert_int_equal(options.view.metric, LIVE_BYTES);
    assert_int_equal(options.view.keys[0], KEY_PROCESS);
    assert_ptr_equal(g_array_index(options.outputs, struct output, 0).format, &csv_format);
    options_release(&options);
}

static void test_a_command_keeps_its_options(void **state G_GNUC_UNUSED)
{
    struct options options;

    assert_true(parse(&options, "--max-overhead 0.5% -- ls -a --help"));
    assert_false(options.request.all || options.help || options.request.plan.follows_frees);
    assert_string_equal(options.request.command[2], "--help");
    options_release(&options);
}

static void test_addresses_are_loopback_unless_told_otherwise(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {{"7117", "127.0.0.1"},
                                           {":7117", "127.0.0.1"},
                                           {"[::1]:7117", "::1"},
                                           {"web-1.example:7117", "web-1.example"}};

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct address address = {0};

        assert_true(address_parse(cases[i][0], &address, NULL));
        assert_int_equal(address.port, 7117);
        assert_text(address.host, cases[i][1]);
    }
}

static void test_what_is_refused(void **state G_GNUC_UNUSED)
{
    static const char *const lines[] = {
        "-a --listen 65536",
        "-a --listen ::1:80",
        "-a --listen host",
        "-a --listen http://a:80",
        "-a --sample 0",
        "-a --sample 2G",
        "-a --max-overhead 100",
        "-a --max-overhead 1 -m live",
        "-a --sample 1K --gc-only",
        "-a --region f --max-overhead 1",
        "-a --limit f:allocs=+3",
        "-a --exact --max-overhead 1",
        "-a --exact --sample 1K",
        "-a --exact --gc-only",
        "-p 1 --exact --pages",
        "-a -d 1e3",
        "-a --sample 512\n",
        "-a --max-overhead 1\n",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        struct options options;

        if (parse(&options, lines[i]))
            fail_msg("%s was accepted", lines[i]);
        options_release(&options);
    }
}

static void test_an_abbreviation_must_be_of_one_option(void **state G_GNUC_UNUSED)
{
    struct options options;

    assert_true(parse(&options, "-a --runt python"));
    assert_null(options.request.plan.instruments[ORIGIN_NATIVE].source);
    assert_non_null(options.request.plan.instruments[ORIGIN_PYTHON].source);
    options_release(&options);
    assert_false(parse(&options, "-a --run python"));
    options_release(&options);
}

static void test_when_the_live_view_is_wanted(void **state G_GNUC_UNUSED)
{
    static const char *const lines[] = {"-p 1",    "-a --listen 1", "-a -d 1", "-a -i 1",
                                        "-a -o -", "-a -f table",   "-- true"};

    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        struct options options;

        assert_true(parse(&options, lines[i]));
        assert_int_equal(options.wants_live, i < 2);
        options_release(&options);
    }
}

static void test_which_runs_have_the_budget_of_a_machine(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *line;
        double max_overhead, exact_overhead;
    } cases[] = {
        {"-a", 5, 10},
        {"-a --listen 1 -m allocs --by thread", 5, 10},
        {"-a --no-frees --oom-dir a", 5, 10},
        {"-a --max-overhead 1", 1, 0},
        {"-a --sample 1K", 0, 0},
        {"-a --pages", 0, 0},
        {"-a --gc-only", 0, 0},
        {"-a --exact", 0, 0},
        {"-a --exact --no-frees", 0, 0},
        {"-a -m temporary", 0, 0},
        {"-a -m peak-bytes", 0, 0},
        {"-a -m balance", 0, 0},
        {"-a -m leaked", 0, 0},
        {"-a --by holder", 0, 0},
        {"-a --last 1 -m bytes", 0, 0},
        {"-a --limit allocs=1", 0, 0},
        {"-a --region f", 0, 0},
        {"-a --oom-dir a", 0, 0},
        {"-p 1", 0, 0},
        {"--exact -- true", 0, 0},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct options options;

        if (!parse(&options, cases[i].line) ||
            options.request.plan.max_overhead != cases[i].max_overhead ||
            options.request.plan.exact_overhead != cases[i].exact_overhead)
            fail_msg("%s has the wrong budget", cases[i].line);
        options_release(&options);
    }
}

RUN_TESTS(TEST(test_which_runs_have_the_budget_of_a_machine), TEST(test_values),
          TEST(test_a_command_keeps_its_options),
          TEST(test_addresses_are_loopback_unless_told_otherwise), TEST(test_what_is_refused),
          TEST(test_an_abbreviation_must_be_of_one_option), TEST(test_when_the_live_view_is_wanted))
