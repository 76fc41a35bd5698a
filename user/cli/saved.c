/* allocprof report and allocprof diff: the commands that read saved profiles. */
#include "report/saved/saved.h"
#include "binary/debug/debug_dirs.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/overwrites.h"
#include "profile/findings.h"
#include "profile/holdings.h"
#include "profile/renaming.h"
#include "runtime/late_names.h"
#include "why/why.h"

#define MAX_FILES 2

/* The run's metric, unless the view or the older of two snapshots cannot have it. */
static enum counter inherited_metric(const struct view *view, const struct saved *first,
                                     const struct saved *last)
{
    const struct view *run = &last->view;
    bool is_snapshot = last->profile->run.is_snapshot;

    if (view_has(view, KEY_HOLDER) && !(holder_counters(is_snapshot) & HAS(run->metric)))
        return LIVE_BYTES;
    if (is_snapshot && run->metric == RESIDENT_BYTES &&
        !(first->profile->data.measured & HAS(RESIDENT_BYTES)))
        return LIVE_BYTES;
    return view->last_us && run->metric != RESIDENT_BYTES ? level_of(last->profile->data.measured)
                                                          : view_named_metric(run);
}

/* What the command line leaves open is as it was in the run. */
static void complete_view(struct options *options, const struct saved *first,
                          const struct saved *last)
{
    struct view *view = &options->view;
    const struct view *run = &last->view;

    if (!options->has_metric) {
        view_set_metric(view, inherited_metric(view, first, last));
        view->has_default_metric = run->has_default_metric;
    }
    if (view->key_count == 0) {
        for (int i = 0; i < run->key_count; i++)
            view_add(view, run->keys[i]);
        view->has_default_keys = run->has_default_keys && first->profile->run.is_snapshot;
        view->shows_survey = run->shows_survey && !options->has_metric;
        view->cumulative |= run->cumulative;
        view->own_code |= run->own_code;
        view->running |= run->running;
        view->last_us = view->last_us ? view->last_us : run->last_us;
    }
    if (view->skip->len == 0)
        g_ptr_array_extend(view->skip, run->skip, NULL, NULL);
    if (view->excuses->len == 0)
        g_ptr_array_extend(view->excuses, run->excuses, NULL, NULL);
}

static bool check_recorded(const struct view *view, const struct saved *saved, bool needs_metric,
                           GError **error)
{
    const struct profile *profile = saved->profile;
    bool has_holders = profile->run.is_snapshot || profile_totals(profile).measured & HAS(LEAKED) ||
                       quality_count(&profile->quality, DIAG_NOT_SCANNED);
    const char *key = view_has(view, KEY_HOLDER) && !has_holders                ? "holder"
                      : view_has(view, KEY_THREAD) && !profile->run.has_threads ? "thread"
                      : view_has(view, KEY_SIZE) && !profile->run.has_sizes     ? "size"
                                                                                : NULL;

    if (key)
        return fail_usage(error, "%s was not recorded in %s; profile again with --by %s", key,
                          saved->name, key);
    if (view->last_us && !profile->data.history->len)
        return fail_usage(error,
                          "%s has no history of live bytes for --last; profile again, with frees",
                          saved->name);
    if (view->running && profile->run.lacks_endings)
        return fail_usage(error,
                          "%s does not say which processes ended; profile again for --running",
                          saved->name);
    return !needs_metric || profile_totals(profile).measured & HAS(view->metric) ||
           fail_usage(error, "%s was not measured in %s; choose another counter with -m",
                      counter_name(view->metric), saved->name);
}

static bool check_comparable(const struct options *options, GError **error)
{
    FOR_EACH (const struct output, output, options->outputs) {
        const struct format *format = output->format;

        if (!format->write_diff)
            return fail_usage(error, "diff cannot write %s; choose table, json or folded",
                              format->name);
    }
    return true;
}

static bool check_rewritable(const struct options *options, const struct saved *saved,
                             GError **error)
{
    FOR_EACH (const struct output, output, options->outputs)
        if (saved->unknown_key && output_overwrites(output, options->files->pdata[0]))
            return fail_usage(error,
                              "%s has the key %s, which this allocprof does not know and would "
                              "drop; choose another place with -o",
                              saved->name, saved->unknown_key);
    return true;
}

static bool load(struct saved *saved, const char *path, GError **error)
{
    if (saved_load(saved, path, error))
        return true;
    if (format_of_path(path) == &jsonl_format && g_file_test(path, G_FILE_TEST_IS_REGULAR)) {
        g_clear_error(error);
        fail(error, "%s is JSON Lines, which hold no stacks; save a profile with -o NAME.json",
             path);
    }
    return false;
}

static bool show(struct options *options, struct saved *files, guint count, GError **error)
{
    const struct saved *last = &files[count - 1];
    bool is_diff = count > 1;

    for (guint i = 0; i < count; i++)
        if (!load(&files[i], options->files->pdata[i], error))
            return false;
    complete_view(options, &files[0], last);
    for (guint i = 0; i < count; i++)
        saved_upgrade_for(&files[i], &options->view);
    for (guint i = 0; i < count; i++)
        if (!check_recorded(&options->view, &files[i], options->has_metric || is_diff, error))
            return false;
    if (!options_settle_outputs(
            options, files[0].profile->run.is_snapshot && last->profile->run.is_snapshot, error) ||
        (is_diff && !check_comparable(options, error)) ||
        !limits_fit(options->limits, is_diff, error) || !outputs_check(options, error) ||
        !check_rewritable(options, &files[0], error))
        return false;
    for (guint i = 0; i < count; i++) {
        name_saved_frames(files[i].profile);
        findings_on_view(files[i].profile, &options->view);
        if (files[i].profile->survey)
            why_conclude(files[i].profile, &options->view);
    }
    if (is_diff)
        rename_like(files[0].profile, last->profile);

    struct subject subject = {last->profile, is_diff ? files[0].profile : NULL, &options->view,
                              false};

    FOR_EACH (struct output, output, options->outputs)
        if (!output_write(output, &subject, error))
            return false;
    for (guint i = 0; i < count; i++)
        say_warnings(options, files[i].profile);
    return true;
}

static int run_on_files(int argc, char **argv, guint count, const char *synopsis, GError **error)
{
    struct options options;
    struct saved files[MAX_FILES] = {0};
    int status = STATUS_USAGE;

    if (options_parse_saved(&options, argc, argv, error) &&
        debug_dirs_read(options.debug_dirs, error)) {
        if (answer_inquiry(&options))
            status = STATUS_OK;
        else if (options.files->len != count)
            fail_usage(error, "%s; see --help", synopsis);
        else if (show(&options, files, count, error))
            status = check_limits(&options, count > 1 ? files[0].profile : NULL,
                                  files[count - 1].profile);
    }
    for (guint i = 0; i < count; i++)
        saved_release(&files[i]);
    options_release(&options);
    return status;
}

int run_report(int argc, char **argv, GError **error)
{
    return run_on_files(argc, argv, 1, "report takes one FILE, a saved JSON profile", error);
}

int run_diff(int argc, char **argv, GError **error)
{
    return run_on_files(argc, argv, 2, "diff takes two saved JSON profiles, OLD and NEW", error);
}
