#include "cli/options.h"

#include <getopt.h>
#include <unistd.h>

#include "runtime/runtime.h"

#define MAX_CAPACITY (1 << 27)
#define MAX_SECONDS 1e9
/* Or else $ would match before a last newline, too. */
#define WHOLE_TEXT (G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY)
#define SHORT_OPTIONS ":p:ad:i:m:n:f:o:h"

enum {
    BY = 256,
    CUMULATIVE,
    SKIP,
    NO_FREES,
    FORCE_FREES,
    NO_FOLLOW,
    GC_ONLY,
    RUNTIME,
    COMM,
    CGROUP,
    AS_ROOT,
    MAX_BLOCKS,
    MAX_STACKS,
    MAX_PROCESSES,
    MAX_ROWS,
    REGION,
    LIMIT,
    MAX_OVERHEAD,
    SAMPLE,
    LISTEN,
    VERSION,
};

static const struct option long_options[] = {
    {"pid", required_argument, NULL, 'p'},
    {"all", no_argument, NULL, 'a'},
    {"duration", required_argument, NULL, 'd'},
    {"interval", required_argument, NULL, 'i'},
    {"by", required_argument, NULL, BY},
    {"metric", required_argument, NULL, 'm'},
    {"top", required_argument, NULL, 'n'},
    {"cumulative", no_argument, NULL, CUMULATIVE},
    {"skip", required_argument, NULL, SKIP},
    {"format", required_argument, NULL, 'f'},
    {"output", required_argument, NULL, 'o'},
    {"no-frees", no_argument, NULL, NO_FREES},
    {"force-frees", no_argument, NULL, FORCE_FREES},
    {"no-follow", no_argument, NULL, NO_FOLLOW},
    {"gc-only", no_argument, NULL, GC_ONLY},
    {"runtime", required_argument, NULL, RUNTIME},
    {"comm", required_argument, NULL, COMM},
    {"cgroup", required_argument, NULL, CGROUP},
    {"as-root", no_argument, NULL, AS_ROOT},
    {"max-blocks", required_argument, NULL, MAX_BLOCKS},
    {"max-stacks", required_argument, NULL, MAX_STACKS},
    {"max-processes", required_argument, NULL, MAX_PROCESSES},
    {"max-rows", required_argument, NULL, MAX_ROWS},
    {"region", required_argument, NULL, REGION},
    {"limit", required_argument, NULL, LIMIT},
    {"max-overhead", required_argument, NULL, MAX_OVERHEAD},
    {"sample", required_argument, NULL, SAMPLE},
    {"listen", required_argument, NULL, LISTEN},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, VERSION},
    {0},
};

bool parse_time(const char *option, const char *text, gint64 *microseconds, GError **error)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"", 1}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}};
    const char *unit = text + strspn(text, "0123456789.");
    char *end;
    double amount = g_ascii_strtod(text, &end);

    for (size_t i = 0; i < G_N_ELEMENTS(units) && end == unit; i++) {
        double seconds = amount * units[i].seconds;

        if (g_str_equal(unit, units[i].name) && seconds >= 1e-3 && seconds <= MAX_SECONDS) {
            *microseconds = (gint64)(seconds * G_USEC_PER_SEC);
            return true;
        }
    }
    return fail_usage(error, "%s '%s' is no time of 1ms or more; write it like 10, 500ms or 2m",
                      option, text);
}

static bool parse_number(const char *option, const char *text, guint least, guint *number,
                         GError **error)
{
    guint64 value;

    if (!g_ascii_string_to_unsigned(text, 10, least, MAX_CAPACITY, &value, NULL))
        return fail_usage(error, "%s '%s' is not valid; give a whole number from %u to %u", option,
                          text, least, MAX_CAPACITY);
    *number = (guint)value;
    return true;
}

static bool parse_budget(const char *text, double *percent, GError **error)
{
    *percent = g_ascii_strtod(text, NULL);
    return (g_regex_match_simple("^[0-9]*\\.?[0-9]+%?$", text, WHOLE_TEXT, 0) && *percent >= 0.01 &&
            *percent < 100) ||
           fail_usage(error, "--max-overhead '%s' is not valid; give a percentage from 0.01 to 99",
                      text);
}

static bool parse_sample_size(const char *text, guint64 *bytes, GError **error)
{
    g_auto(GStrv) parts = g_regex_split_simple("^([0-9]{1,10})(?:([KMG])(?:i?B)?)?$", text,
                                               WHOLE_TEXT | G_REGEX_CASELESS, 0);
    const char *units = "KMG";

    *bytes = g_strv_length(parts) >= 2 ? g_ascii_strtoull(parts[1], NULL, 10) : 0;
    if (*bytes && parts[2] && *parts[2])
        *bytes <<= 10 * (strchr(units, g_ascii_toupper(*parts[2])) - units + 1);
    return (*bytes >= 1 && *bytes <= 1 << 30) ||
           fail_usage(error, "--sample '%s' is no size from 1 to 1G; write it like 4096 or 512K",
                      text);
}

/* Also takes what pidof and pgrep print. */
static GStrv split_list(const char *text)
{
    g_autofree char *trimmed = g_strstrip(g_strdup(text));

    return g_regex_split_simple("\\s*,\\s*|\\s+", trimmed, G_REGEX_RAW, 0);
}

bool parse_pids(const char *text, GArray *pids, GError **error)
{
    g_auto(GStrv) words = split_list(text);
    guint pid;

    if (!*words)
        return fail_usage(error, "-p got no PID; find it with 'pgrep -a NAME'");
    for (char **word = words; *word; word++) {
        if (!parse_number("-p", *word, 1, &pid, error))
            return false;
        g_array_append_val(pids, pid);
    }
    return true;
}

static bool parse_keys(const char *text, struct view *view, GError **error)
{
    g_auto(GStrv) words = split_list(text);
    bool valid = *words != NULL;

    for (char **word = words; *word && valid; word++) {
        enum key key;

        valid = key_parse(*word, &key);
        if (valid)
            view_add(view, key);
    }
    return valid || fail_usage(error,
                               "--by '%s' is not valid; choose from region, type, line, module, "
                               "thread, process, container, size",
                               text);
}

static bool parse_runtimes(const char *text, unsigned *mask, GError **error)
{
    g_auto(GStrv) words = split_list(text);
    bool valid = *words != NULL;

    *mask = 0;
    for (char **word = words; *word && valid; word++) {
        unsigned named = g_str_equal(*word, "auto") ? ~0U : 0;

        for (const struct runtime *const *runtime = runtimes; *runtime; runtime++)
            if (g_strcmp0(*word, (*runtime)->name) == 0)
                named = 1U << (*runtime)->origin;
        valid = named != 0;
        *mask |= named;
    }
    return valid ||
           fail_usage(error,
                      "--runtime '%s' is not valid; use auto, or some of native,python,swift,julia",
                      text);
}

static bool apply_to_view(struct options *options, int option, char *value, GError **error)
{
    struct view *view = &options->view;

    switch (option) {
    case BY:
        return parse_keys(value, view, error);
    case 'm':
        options->has_metric = true;
        return counter_parse(value, &view->metric) ||
               fail_usage(error, "-m '%s' is no counter; --help lists them", value);
    case 'n':
        return parse_number("-n", value, 0, &view->top, error);
    case 'f':
        options->format = format_named(value);
        return options->format ||
               fail_usage(error,
                          "-f '%s' is no format; choose table, folded, json, csv, pprof or html",
                          value);
    case 'o':
        g_array_append_vals(options->outputs, &(struct output){value, NULL}, 1);
        return true;
    case LIMIT: {
        struct limit limit;

        return limit_parse(value, &limit, error) && g_array_append_val(options->limits, limit);
    }
    case SKIP:
        g_ptr_array_add(view->skip, value);
        return true;
    default:
        view->cumulative |= option == CUMULATIVE;
        options->help |= option == 'h';
        options->version |= option == VERSION;
        return true;
    }
}

static bool apply(struct options *options, int option, char *value, GError **error)
{
    struct request *request = &options->request;

    request->all |= option == 'a';
    request->frees &= option != NO_FREES;
    request->force_frees |= option == FORCE_FREES;
    request->follow &= option != NO_FOLLOW;
    request->gc_only |= option == GC_ONLY;
    request->as_root |= option == AS_ROOT;
    switch (option) {
    case 'p':
        return parse_pids(value, request->pids, error);
    case 'd':
        return parse_time("-d", value, &request->duration_us, error);
    case 'i':
        return parse_time("-i", value, &request->interval_us, error);
    case RUNTIME:
        return parse_runtimes(value, &request->runtimes, error);
    case REGION:
        g_ptr_array_add(request->regions, value);
        return *value || fail_usage(error, "--region got no name; give a function");
    case MAX_OVERHEAD:
        return parse_budget(value, &request->max_overhead, error);
    case SAMPLE:
        return parse_sample_size(value, &request->sample_bytes, error);
    case LISTEN:
        return address_parse(value, &options->listen, error);
    case COMM:
        request->comm = value;
        return true;
    case CGROUP:
        request->cgroup = value;
        return true;
    case MAX_BLOCKS:
        return parse_number("--max-blocks", value, 1, &request->capacity.blocks, error);
    case MAX_STACKS:
        return parse_number("--max-stacks", value, 1, &request->capacity.stacks, error);
    case MAX_PROCESSES:
        return parse_number("--max-processes", value, 1, &request->capacity.processes, error);
    case MAX_ROWS:
        return parse_number("--max-rows", value, 0, &request->max_rows, error);
    default:
        return apply_to_view(options, option, value, error);
    }
}

bool options_settle_outputs(struct options *options, GError **error)
{
    enum counter metric = options->view.metric;

    if (options->outputs->len == 0)
        g_array_append_vals(options->outputs, &(struct output){NULL, NULL}, 1);
    for (guint i = 0; i < options->outputs->len; i++) {
        struct output *output = &g_array_index(options->outputs, struct output, i);

        if (g_strcmp0(output->path, "-") == 0)
            output->path = NULL;
        output->format = options->format ? options->format
                         : output->path  ? format_of_path(output->path)
                                         : &table_format;
        if (!output->format)
            return fail_usage(error,
                              "cannot tell the format of '%s'; end it in .txt, .folded, "
                              ".json, .csv, .pb.gz or .html, or use -f",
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

static bool settle_mode(struct options *options, GError **error)
{
    struct request *request = &options->request;
    enum counter metric = options->view.metric;
    const char *mode = request->max_overhead   ? "--max-overhead"
                       : request->sample_bytes ? "--sample"
                       : request->gc_only      ? "--gc-only"
                                               : NULL;

    if ((request->max_overhead > 0) + (request->sample_bytes > 0) + request->gc_only > 1)
        return fail_usage(error, "choose one of --max-overhead, --sample and --gc-only");
    if (mode && (request->regions->len || options->limits->len))
        return fail_usage(error, "--region and --limit need every event; leave out %s", mode);
    if (request->sample_bytes && !(request->runtimes & 1U << ORIGIN_NATIVE))
        return fail_usage(error, "--sample sees native allocators only; leave out --runtime");
    if (request->sample_bytes && metric == TEMPORARY)
        return fail_usage(error, "temporary needs every allocation; leave out --sample");
    request->frees &= !request->max_overhead;
    if (!request->frees && FREE_COUNTERS & HAS(metric))
        return fail_usage(error, "%s needs frees; leave out %s", counter_name(metric),
                          request->max_overhead ? mode : "--no-frees");
    return true;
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
    if (view->key_count == 0)
        parse_keys(request->all || request->pids->len > 1 ? "process,region" : "region", view,
                   NULL);
    options->wants_live = !request->command && !request->duration_us && !request->interval_us &&
                          !options->format && options->outputs->len == 0;
    request->by_thread = view_has(view, KEY_THREAD);
    request->by_size = view_has(view, KEY_SIZE);
    return settle_mode(options, error) && options_settle_outputs(options, error);
}

static void options_init(struct options *options)
{
    *options = (struct options){
        .request = {.pids = g_array_new(FALSE, FALSE, sizeof(pid_t)),
                    .follow = true,
                    .frees = true,
                    .runtimes = ~0U,
                    .capacity = {.blocks = 3 << 20, .stacks = 1 << 17, .processes = 1 << 15},
                    .max_rows = 100000,
                    .regions = g_ptr_array_new()},
        .view = {.metric = BYTES, .top = 20, .skip = g_ptr_array_new()},
        .outputs = g_array_new(FALSE, FALSE, sizeof(struct output)),
        .files = g_ptr_array_new(),
        .limits = g_array_new(FALSE, FALSE, sizeof(struct limit)),
    };
    g_array_set_clear_func(options->limits, limit_release);
    opterr = optind = 0;
}

static bool fail_on_option(int option, const char *word, GError **error)
{
    return fail_usage(error, "%s '%s'; see --help",
                      option == ':' ? "a value must follow" : "unknown option", word);
}

bool options_parse(struct options *options, int argc, char **argv, GError **error)
{
    options_init(options);
    for (;;) {
        const char *word = argv[MAX(optind, 1)];
        int option = getopt_long(argc, argv, "+" SHORT_OPTIONS, long_options, NULL);

        if (option == -1 && word && !g_str_equal(word, "--"))
            return fail_usage(error, "unexpected '%s'; put -- before a command, or -p before a PID",
                              word);
        if (option == -1)
            break;
        if (option == '?' || option == ':')
            return fail_on_option(option, word, error);
        if (!apply(options, option, optarg, error))
            return false;
    }
    if (optind < argc)
        options->request.command = argv + optind;
    return options->help || options->version || settle(options, error);
}

static bool is_for_saved(int option)
{
    static const int allowed[] = {BY, CUMULATIVE, SKIP, LIMIT, VERSION, 'm', 'n', 'f', 'o', 'h'};

    for (size_t i = 0; i < G_N_ELEMENTS(allowed); i++)
        if (option == allowed[i])
            return true;
    return false;
}

bool options_parse_saved(struct options *options, int argc, char **argv, GError **error)
{
    options_init(options);
    for (;;) {
        const char *word = argv[MAX(optind, 1)];
        /* With "-", a word that is no option comes as option 1. */
        int option = getopt_long(argc, argv, "-" SHORT_OPTIONS, long_options, NULL);

        if (option == -1)
            break;
        if (option == '?' || option == ':')
            return fail_on_option(option, word, error);
        if (option == 1)
            g_ptr_array_add(options->files, optarg);
        else if (!is_for_saved(option))
            return fail_usage(error, "'%s' is for profiling; leave it out of %s", word, argv[0]);
        else if (!apply_to_view(options, option, optarg, error))
            return false;
    }
    while (optind < argc)
        g_ptr_array_add(options->files, argv[optind++]);
    return true;
}

void options_release(struct options *options)
{
    g_array_unref(options->request.pids);
    g_ptr_array_unref(options->view.skip);
    g_array_unref(options->outputs);
    g_array_unref(options->limits);
    g_ptr_array_unref(options->files);
    g_free(options->listen.host);
    g_ptr_array_unref(options->request.regions);
}
