#include "cli/options.h"

#include <getopt.h>

#include "binary/debug/debug_dirs.h"
#include "cli/option_table.h"
#include "cli/settle.h"

#define FIRST_LONG_ONLY 256
#define WHY_US (30L * G_USEC_PER_SEC)
#define WHY_ROWS 10

struct invocation {
    enum subcommand which;
    const char *name;
};

static void options_init(struct options *options, enum subcommand which)
{
    *options = (struct options){
        .request = {.pids = ARRAY_OF(pid_t),
                    .follow = true,
                    .duration_us = which == FOR_WHY ? WHY_US : 0,
                    .capacity = {DEFAULT_BLOCKS, DEFAULT_STACKS, DEFAULT_PROCESSES},
                    .max_rows = DEFAULT_ROWS,
                    .regions = g_ptr_array_new()},
        .wishes = DEFAULT_WISHES,
        .view = {.metric = BYTES,
                 .top = which == FOR_WHY ? WHY_ROWS : 20,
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

/* What getopt_long() returns for the option. */
static int code_of(const struct option_spec *spec)
{
    return spec->letter ? spec->letter : FIRST_LONG_ONLY + (int)(spec - option_table);
}

static bool begins_several(const char *word)
{
    int count = 0;

    for (const struct option_spec *spec = option_table; spec->help; spec++)
        count += spec->name && word && g_str_has_prefix(word, "--") &&
                 strncmp(spec->name, word + 2, strcspn(word + 2, "=")) == 0;
    return count > 1;
}

static bool apply(struct options *options, int code, const char *word, struct invocation subcommand,
                  GError **error)
{
    const struct option_spec *spec = option_table;

    while (spec->help && (!spec->name || code_of(spec) != code))
        spec++;
    if (!spec->help)
        return fail_usage(error, "%s '%s'; see --help",
                          code == ':'            ? "a value must follow"
                          : begins_several(word) ? "several options begin with"
                                                 : "unknown option",
                          word);
    if (subcommand.which == FOR_WHY && !(spec->subcommands & FOR_WHY))
        return fail_usage(
            error, "why chooses %s itself; leave out '%s'%s",
            spec->subcommands & FOR_REPORT ? "its rows" : "its instruments", word,
            spec->subcommands & FOR_REPORT ? ", or save with -o NAME.json and use report" : "");
    if (subcommand.which == FOR_WHY && code == 'd' &&
        g_regex_match_simple("^0+(\\.0*)?(ms|[smh])?$", optarg, G_REGEX_RAW, 0)) {
        options->request.duration_us = 0;
        return true;
    }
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
    options_init(options, which);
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
    return options->help || options->version || settle_profile(options, error);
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

bool options_parse_why(struct options *options, int argc, char **argv, GError **error)
{
    return parse_with_files(options, argc, argv, FOR_WHY, error) &&
           (options->help || options->version || settle_why(options, error));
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
