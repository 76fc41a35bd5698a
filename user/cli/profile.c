/* The command without a name: profile, then report. */
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/watch.h"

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
    struct subject subject = {outcome->profile, NULL, &options->view};
    bool written = true;

    FOR_EACH (const struct output, output, options->outputs) {
        struct output rescue = {NULL, output->format->is_gzip ? &json_format : output->format};
        g_autoptr(GError) error = NULL;

        if (output_write(output, &subject, &error))
            continue;
        written = false;
        say("%s", error->message);
        /* The run cannot be repeated, so do not lose it. */
        if (output->path && output_write(&rescue, &subject, NULL))
            say("that report went to stdout instead, as %s", rescue.format->name);
    }
    say_warnings(options, outcome->profile);
    return written;
}

static int profile(struct options *options, GError **error)
{
    struct outcome outcome = {0};
    struct watch watch;

    if (!outputs_check(options, error))
        return STATUS_FAILURE;
    options->request.on_interval = print_interval;
    options->request.data = options;

    bool done = watch_init(&watch, options, error) && collect(&options->request, &outcome, error);

    watch_release(&watch);
    done = done && report(options, &outcome);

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
    else if (!answer_inquiry(&options))
        status = profile(&options, error);
    options_release(&options);
    return status;
}
