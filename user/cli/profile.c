/* The command without a name: profile, then report. */
#include <unistd.h>

#include "cli/commands.h"
#include "cli/oom_files.h"
#include "cli/output.h"
#include "cli/spool.h"
#include "cli/watch.h"
#include "probe/heir.h"
#include "profile/bursts.h"
#include "profile/narrow.h"
#include "report/gzip.h"

struct intervals {
    const struct options *options;
    struct spool *spool;
    FILE *out;
    bool prints_tables; /* unless stdout has a log instead */
    int skipped;
};

/* Returns how many of the -o files there are. */
static int write_files(const struct options *options, const struct profile *profile, bool tells)
{
    int count = 0;

    FOR_EACH (struct output, output, options->outputs) {
        g_autoptr(GError) error = NULL;

        if (output_is_stream(output))
            continue;
        count++;
        if (!output_write(output, &(struct subject){.profile = profile, .view = &options->view},
                          &error))
            say("%s", error->message);
        else if (tells)
            say("saved %s", output->path);
    }
    return count;
}

static void save(const struct profile *profile, void *data)
{
    const struct options *options = ((const struct intervals *)data)->options;
    g_autofree char *outcome =
        write_files(options, profile, true) ? NULL : save_to_new_file(profile, &options->view);

    if (outcome)
        say("%s", outcome);
}

static void save_victim(const struct profile *victim, void *data)
{
    oom_files_save(((const struct intervals *)data)->options, victim);
}

static void print_log_line(const struct intervals *intervals, struct output *output,
                           const struct selection *shown)
{
    int fd = output_open_log(output);

    if (fd < 0)
        return;
    FILE *out = spool_open(intervals->spool, fd);

    if (output_is_compressed(output))
        out = gzip_open(out, true);
    output->format->write(out, shown, &intervals->options->view);
    fclose(out);
}

static void print_interval(const struct profile *profile, void *data)
{
    struct intervals *intervals = data;
    const struct view *view = &intervals->options->view;

    write_files(intervals->options, profile, false);
    if (spool_is_full(intervals->spool)) {
        intervals->skipped++;
        return;
    }
    g_auto(Selection) shown = profile_narrow(profile, view);

    FOR_EACH (struct output, output, intervals->options->outputs)
        if (output->format->is_log && output_is_stream(output))
            print_log_line(intervals, output, &shown);
    if (!intervals->prints_tables)
        return;
    table_format.write(intervals->out, &shown, view);
    fputc('\n', intervals->out);
    fflush(intervals->out);
}

static bool collect_and_watch(struct options *options, struct outcome *outcome, GError **error)
{
    const struct format *format = format_on_stdout(options);
    struct spool *spool = spool_new();
    int fd = format && format != &table_format ? STDERR_FILENO : STDOUT_FILENO;
    struct intervals intervals = {options, spool, spool_open(spool, fd), !format || !format->is_log,
                                  0};
    FILE *real_stderr = stderr;
    struct watch watch;

    stderr = spool_open(spool, STDERR_FILENO);
    setvbuf(stderr, NULL, _IONBF, 0);
    options->request.on_interval = print_interval;
    options->request.on_save = save;
    options->request.on_out_of_memory = options->oom_dir ? save_victim : NULL;
    options->request.data = &intervals;

    bool done = watch_init(&watch, options, error) && collect(&options->request, outcome, error);

    options->request.data = NULL;
    if (done && watch.live)
        view_fit_to_bursts(&options->view, outcome->profile);
    watch_release(&watch);
    if (intervals.skipped)
        say("%d %s of -i were left out, as nothing read the output", intervals.skipped,
            intervals.prints_tables ? "tables" : "lines");
    fclose(intervals.out);
    fclose(stderr);
    stderr = real_stderr;
    spool_free(spool);
    return done;
}

static int profile(struct options *options, GError **error)
{
    struct outcome outcome = {0};

    if (!outputs_check(options, error) || !oom_files_check(options, error))
        return STATUS_FAILURE;
    if (options->request.command || options->request.plan.injects_sampler)
        heir_appoint();

    bool done = collect_and_watch(options, &outcome, error) &&
                outputs_write(options, outcome.profile, outcome.was_terminated);
    int status = done ? check_limits(options, NULL, outcome.profile) : STATUS_FAILURE;

    if (done && outcome.profile->run.was_scan_refused)
        status = STATUS_FAILURE;
    profile_free(outcome.profile);
    return done && outcome.command_status ? outcome.command_status : status;
}

int run_profile(int argc, char **argv, GError **error)
{
    return options_run(options_parse, profile, argc, argv, error);
}
