/* The command without a name: profile, then report. */
#include "cli/commands.h"
#include "cli/output.h"

#define VERSION "0.1.0"

static const struct format *format_on_stdout(const struct options *options)
{
    for (guint i = 0; i < options->outputs->len; i++)
        if (!g_array_index(options->outputs, struct output, i).path)
            return g_array_index(options->outputs, struct output, i).format;
    return NULL;
}

static void print_interval(const struct profile *profile, void *data)
{
    const struct options *options = data;
    const struct format *format = format_on_stdout(options);
    FILE *out = format && format != &table_format ? stderr : stdout;

    table_format.write(out, profile, &options->view);
    fputc('\n', out);
    fflush(out);
}

static bool report(const struct options *options, const struct outcome *outcome)
{
    const GPtrArray *warnings = outcome->profile->quality.warnings;
    bool written = true;

    for (guint i = 0; i < options->outputs->len; i++) {
        const struct output *output = &g_array_index(options->outputs, struct output, i);
        g_autoptr(GError) error = NULL;

        if (output_write(output, outcome->profile, &options->view, &error))
            continue;
        written = false;
        say("%s", error->message);
        /* The run cannot be repeated, so do not lose it. */
        if (output->path && output_write(&(struct output){NULL, output->format}, outcome->profile,
                                         &options->view, NULL))
            say("that report went to stdout instead");
    }
    if (format_on_stdout(options) != &table_format)
        for (guint i = outcome->warnings_said; i < warnings->len; i++)
            say("warning: %s", (const char *)warnings->pdata[i]);
    return written;
}

static int profile(struct options *options, GError **error)
{
    struct outcome outcome = {0};

    for (guint i = 0; i < options->outputs->len; i++)
        if (!output_check(&g_array_index(options->outputs, struct output, i), error))
            return STATUS_FAILURE;
    options->request.on_interval = print_interval;
    options->request.data = options;

    bool done = collect(&options->request, &outcome, error) && report(options, &outcome);
    int status = done ? limits_check(options->limits, outcome.profile) : STATUS_FAILURE;

    profile_free(outcome.profile);
    return done && outcome.command_status ? outcome.command_status : status;
}

int run_profile(int argc, char **argv, GError **error)
{
    struct options options;
    int status = STATUS_OK;

    if (!options_parse(&options, argc, argv, error))
        status = STATUS_USAGE;
    else if (options.help)
        fputs(usage, stdout);
    else if (options.version)
        puts("allocprof " VERSION);
    else
        status = profile(&options, error);
    options_release(&options);
    return status;
}
