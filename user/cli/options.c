#include "cli/options.h"

#include <getopt.h>
#include <unistd.h>

#include "binary/debug/debug_dirs.h"
#include "cli/option_table.h"
#include "cli/output.h"
#include "profile/advice.h"
#include "profile/holdings.h"

#define FIRST_LONG_ONLY 256
#define FOR_EXACT " for an exact profile, which " EXACT_COST

struct invocation {
    enum subcommand which;
    const char *name;
};

bool options_settle_outputs(struct options *options, GError **error)
{
    enum counter metric = options->view.metric;

    if (view_has(&options->view, KEY_HOLDER) && options->view.last_us)
        return fail_usage(error, "holders are known only for the end; leave out --last");
    if (view_has(&options->view, KEY_HOLDER) && !(HOLDING_COUNTERS & HAS(metric)))
        return fail_usage(
            error, "only what is live has a holder, so %s cannot rank them; use -m live-bytes",
            counter_name(view_named_metric(&options->view)));
    if (options->outputs->len == 0)
        g_array_append_vals(options->outputs, &(struct output){0}, 1);
    FOR_EACH (struct output, output, options->outputs) {
        if (g_strcmp0(output->path, "-") == 0)
            output->path = NULL;
        output->format = options->format ? options->format
                         : output->path  ? format_of_path(output->path)
                                         : NULL;
        if (!output->format && output_is_stream(output))
            output->format = &table_format;
        if (!output->format)
            return fail_usage(error,
                              "cannot tell the format of '%s'; end it in .txt, .folded, "
                              ".json, .jsonl, .csv, .pb.gz or .html, or use -f",
                              output->path);
        if (output->format->is_gzip && !output->path && isatty(STDOUT_FILENO))
            return fail_usage(error, "%s is binary, and stdout is a terminal; use -o NAME%s",
                              output->format->name, output->format->ending);
        if (output->format == &folded_format && !counter_is_weight(metric))
            return fail_usage(error,
                              "%s does not add up over stacks, so it cannot weigh them; use "
                              "-m live-bytes or a table",
                              counter_name(metric));
    }
    return true;
}

/* The name of the first thing asked for that needs one of these counters, or NULL. */
static const char *what_needs(const struct options *options, unsigned counters)
{
    if (options->view.last_us && !options->request.pages && counters & HAS(LIVE_BYTES))
        return "--last";
    if (view_has(&options->view, KEY_HOLDER) && counters & HAS(LIVE_BYTES))
        return "--by holder";
    if (counters & HAS(options->view.metric))
        return counter_name(view_named_metric(&options->view));
    FOR_EACH (const struct limit, limit, options->limits)
        if (counters & HAS(limit->counter) && limit->millipercent == NO_PERCENTILE)
            return counter_name(limit->counter);
    return NULL;
}

static bool check_counters(const struct options *options, GError **error)
{
    const struct request *request = &options->request;
    unsigned of_pages = request->pages ? PAGE_COUNTERS : 0;
    const char *needy;

    if (!request->pages && (needy = what_needs(options, HAS(RESIDENT_BYTES))))
        return fail_usage(error, "%s is measured by --pages; add that", needy);
    if (request->mode == &pages_mode && (needy = what_needs(options, ~of_pages)))
        return fail_usage(error,
                          "%s needs allocations, and --pages alone sees only pages; add "
                          "--sample 512K%s",
                          needy, request->pids->len ? " --inject" : "");
    if (!request->frees && (needy = what_needs(options, counters_with(NEEDS_FREES) & ~of_pages)))
        return fail_usage(error, "%s needs frees; leave out %s", needy,
                          request->max_overhead ? "--max-overhead" FOR_EXACT : "--no-frees");
    return true;
}

static bool asks_for_holders(const struct options *options)
{
    bool asks =
        view_has(&options->view, KEY_HOLDER) || counter_is(options->view.metric, NEEDS_SCAN);

    FOR_EACH (const struct limit, limit, options->limits)
        asks |= counter_is(limit->counter, NEEDS_SCAN);
    return asks;
}

static bool settle_mode(struct options *options, GError **error)
{
    struct request *request = &options->request;
    enum counter metric = options->view.metric;

    request->mode = request->max_overhead   ? &burst_mode
                    : request->sample_bytes ? &sample_mode
                    : options->gc_only      ? &gc_mode
                    : request->pages        ? &pages_mode
                                            : &exact_mode;

    const char *mode =
        request->inject && request->sample_bytes ? "--sample and --inject" : request->mode->option;

    if ((request->max_overhead > 0) + (request->sample_bytes > 0) + options->gc_only > 1)
        return fail_usage(error, "choose one of --max-overhead, --sample and --gc-only");
    if (request->pages && options->gc_only)
        return fail_usage(error, "choose one of --pages and --gc-only");
    if (request->mode == &pages_mode && request->by_size)
        return fail_usage(error, "pages have one size; leave size out of --by");
    if (mode && (request->regions->len || (options->limits->len && request->mode != &pages_mode)))
        return fail_usage(error, "--region and --limit need every event; leave out %s" FOR_EXACT,
                          mode);
    if (request->sample_bytes && !(request->runtimes & 1U << ORIGIN_NATIVE))
        return fail_usage(error, "--sample needs the native runtime; add it to --runtime");
    if (request->inject && (!request->sample_bytes || !request->pids->len))
        return fail_usage(error, "--inject loads the sampler into a running process; use it as in "
                                 "'--sample 512K --inject -p PID'");
    if (request->sample_bytes && metric == TEMPORARY)
        return fail_usage(error, "temporary needs every allocation; leave out %s" FOR_EXACT, mode);
    request->frees &= !request->max_overhead && request->mode != &pages_mode;
    return check_counters(options, error);
}

static bool settle(struct options *options, GError **error)
{
    struct request *request = &options->request;
    struct view *view = &options->view;

    if ((request->pids->len > 0) + request->all + (request->command != NULL) != 1)
        return fail_usage(error, "name one target: -p PID, -a or -- COMMAND (see --help)");
    if ((request->comm || request->cgroup) && !request->all)
        return fail_usage(error, "--comm and --cgroup narrow -a; use them with it");
    if (request->all && !request->follow)
        return fail_usage(error, "-a covers new processes too; leave out --no-follow");
    if (request->children && !request->follow)
        return fail_usage(error, "choose one of --children and --no-follow");
    if (!limits_fit(options->limits, false, error))
        return false;
    if ((view->last_us || view_has(view, KEY_HOLDER)) && !options->has_metric)
        view->metric = LIVE_BYTES;
    if (request->pages && !view_has(view, KEY_HOLDER) && !options->has_metric)
        view->metric = RESIDENT_BYTES;
    FOR_EACH (const struct limit, limit, options->limits)
        if ((limit->counter == LEAKED || limit->counter == LEAKED_BYTES) && !options->has_metric)
            view->metric = limit->counter;
    request->finds_holders = asks_for_holders(options);
    if (request->finds_holders && options->gc_only)
        return fail_usage(error, "holders and leaks need the live blocks; leave out --gc-only");
    if (view->excuses->len && !request->finds_holders)
        return fail_usage(error, "--excuse is for leaks; ask for them with -m leaked-bytes, "
                                 "--by holder or --limit leaked-bytes=0");
    request->view = view;
    if (view->key_count == 0)
        parse_keys("--by", request->all || request->pids->len > 1 ? "process,region" : "region",
                   view, NULL);
    options->wants_live = !request->command && !request->duration_us && !request->interval_us &&
                          !options->format && options->outputs->len == 0 && !view->last_us &&
                          !request->finds_holders;
    request->by_thread = view_has(view, KEY_THREAD);
    request->by_size = view_has(view, KEY_SIZE);
    return settle_mode(options, error) && options_settle_outputs(options, error);
}

static void options_init(struct options *options)
{
    *options = (struct options){
        .request = {.pids = ARRAY_OF(pid_t),
                    .follow = true,
                    .frees = true,
                    .runtimes = ~0U,
                    .capacity = {DEFAULT_BLOCKS, DEFAULT_STACKS, DEFAULT_PROCESSES},
                    .max_rows = DEFAULT_ROWS,
                    .regions = g_ptr_array_new()},
        .view = {.metric = BYTES,
                 .top = 20,
                 .skip = g_ptr_array_new(),
                 .excuses = g_ptr_array_new()},
        .outputs = ARRAY_OF(struct output),
        .files = g_ptr_array_new(),
        .debug_dirs = g_ptr_array_new(),
        .limits = ARRAY_OF(struct limit),
        .max_oom_files = DEFAULT_OOM_FILES,
    };
    g_array_set_clear_func(options->limits, limit_release);
    opterr = optind = 0;
}

/* What getopt_long() returns for it. */
static int code_of(const struct option_spec *spec)
{
    return spec->letter ? spec->letter : FIRST_LONG_ONLY + (int)(spec - option_table);
}

static int code_named(const char *name)
{
    const struct option_spec *spec = option_table;

    while (g_strcmp0(spec->name, name) != 0)
        spec++;
    return code_of(spec);
}

static bool apply(struct options *options, int code, const char *word, struct invocation subcommand,
                  GError **error)
{
    const struct option_spec *spec = option_table;

    while (spec->help && (!spec->name || code_of(spec) != code))
        spec++;
    if (!spec->help)
        return fail_usage(error, "%s '%s'; see --help",
                          code == ':' ? "a value must follow" : "unknown option", word);
    if (!(spec->subcommands & subcommand.which))
        return fail_usage(error, "'%s' is for profiling; leave it out of %s", word,
                          subcommand.name);
    g_autofree char *option =
        spec->letter ? g_strdup_printf("-%c", spec->letter) : g_strconcat("--", spec->name, NULL);

    return spec->parse(option, optarg, G_STRUCT_MEMBER_P(options, spec->field), error);
}

/* report and diff take files among their options. Without a name, a command may follow "--". */
static bool parse_words(struct options *options, int argc, char **argv, enum subcommand which,
                        GError **error)
{
    struct invocation subcommand = {which, argv[0]};
    g_autoptr(GArray) long_options = g_array_new(TRUE, FALSE, sizeof(struct option));
    /* With "-", a word that is no option comes as option 1. */
    g_autoptr(GString) letters = g_string_new(which == FOR_PROFILE ? "+:" : "-:");

    for (const struct option_spec *spec = option_table; spec->help; spec++) {
        struct option option = {spec->name, spec->value ? required_argument : no_argument, NULL,
                                code_of(spec)};

        if (spec->name)
            g_array_append_val(long_options, option);
        if (spec->letter)
            g_string_append_printf(letters, "%c%s", spec->letter, spec->value ? ":" : "");
    }
    /* These were the starts of only one option when they were released. */
    g_array_append_vals(
        long_options,
        (struct option[]){{"o", required_argument, NULL, 'o'},
                          {"ru", required_argument, NULL, code_named("runtime")},
                          {"run", required_argument, NULL, code_named("runtime")},
                          {"i", required_argument, NULL, 'i'},
                          {"in", required_argument, NULL, 'i'},
                          {"d", required_argument, NULL, 'd'},
                          {"p", required_argument, NULL, 'p'},
                          {"max-o", required_argument, NULL, code_named("max-overhead")}},
        8);
    options_init(options);
    for (int code = 0;;) {
        const char *word = argv[MAX(optind, 1)];

        /* As -p $(pidof NAME) gives them. */
        if (code == 'p' && word && g_ascii_isdigit(*word))
            optarg = argv[optind++];
        else
            code = getopt_long(argc, argv, letters->str, (struct option *)long_options->data, NULL);
        if (code == -1)
            return !word || g_str_equal(word, "--") ||
                   fail_usage(error, "unexpected '%s'; put -- before a command, or -p before a PID",
                              word);
        if (code == 1)
            g_ptr_array_add(options->files, optarg);
        else if (!apply(options, code, word, subcommand, error))
            return false;
    }
}

bool options_parse(struct options *options, int argc, char **argv, GError **error)
{
    if (!parse_words(options, argc, argv, FOR_PROFILE, error))
        return false;
    if (optind < argc)
        options->request.command = argv + optind;
    return options->help || options->version || settle(options, error);
}

static bool parse_with_files(struct options *options, int argc, char **argv, enum subcommand which,
                             GError **error)
{
    if (!parse_words(options, argc, argv, which, error))
        return false;
    while (optind < argc)
        g_ptr_array_add(options->files, argv[optind++]);
    return true;
}

static bool settle_snapshot(struct options *options, GError **error)
{
    struct view *view = &options->view;

    if (options->request.pids->len == 0 || options->files->len)
        return fail_usage(error,
                          "snapshot takes running processes, as in 'allocprof snapshot -p PID'");
    if (!options->has_metric)
        view->metric = LIVE_BYTES;
    if (!(HOLDING_COUNTERS & HAS(view->metric)))
        return fail_usage(
            error, "a snapshot has no %s, only what is live; use -m live-bytes, or profile with -p",
            counter_name(view_named_metric(view)));
    if (view_has(view, KEY_THREAD) || view_has(view, KEY_LINE) || view_has(view, KEY_MODULE))
        return fail_usage(
            error, "a snapshot does not know who made a block; use --by type, holder or size");
    return limits_fit(options->limits, false, error) && options_settle_outputs(options, error);
}

bool options_parse_snapshot(struct options *options, int argc, char **argv, GError **error)
{
    return parse_with_files(options, argc, argv, FOR_SNAPSHOT, error) &&
           (options->help || options->version || settle_snapshot(options, error));
}

bool options_parse_saved(struct options *options, int argc, char **argv, GError **error)
{
    return parse_with_files(options, argc, argv, FOR_REPORT, error);
}

int options_run(options_parser *parse, int (*command)(struct options *, GError **), int argc,
                char **argv, GError **error)
{
    struct options options;
    int status = STATUS_OK;

    if (!parse(&options, argc, argv, error) || !debug_dirs_read(options.debug_dirs, error))
        status = STATUS_USAGE;
    else if (!answer_inquiry(&options))
        status = command(&options, error);
    options_release(&options);
    return status;
}

void options_release(struct options *options)
{
    g_array_unref(options->request.pids);
    g_ptr_array_unref(options->view.skip);
    g_ptr_array_unref(options->view.excuses);
    g_array_unref(options->outputs);
    g_array_unref(options->limits);
    g_ptr_array_unref(options->files);
    g_ptr_array_unref(options->debug_dirs);
    g_free(options->listen.host);
    g_ptr_array_unref(options->request.regions);
}
