#include "cli/settle.h"

#include <unistd.h>

#include "cli/output.h"
#include "cli/values.h"
#include "plan/conflicts.h"
#include "profile/holdings.h"

bool options_settle_outputs(struct options *options, bool is_snapshot, GError **error)
{
    enum counter metric = options->view.metric;

    if (view_has(&options->view, KEY_HOLDER) && options->view.last_us)
        return fail_usage(error, "holders are known only for the end; leave out --last");
    if (view_has(&options->view, KEY_HOLDER) && !(holder_counters(is_snapshot) & HAS(metric)))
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

static unsigned counters_asked_for(const struct options *options)
{
    unsigned counters = HAS(options->view.metric);

    FOR_EACH (const struct limit, limit, options->limits)
        counters |= HAS(limit->counter);
    return counters;
}

static bool check_targets(const struct request *request, GError **error)
{
    if ((request->pids->len > 0) + request->all + (request->command != NULL) != 1)
        return fail_usage(error, "name one target: -p PID, -a or -- COMMAND (see --help)");
    if ((request->comm || request->cgroup) && !request->all)
        return fail_usage(error, "--comm and --cgroup narrow -a; use them with it");
    if (request->all && !request->follow)
        return fail_usage(error, "-a covers new processes too; leave out --no-follow");
    if (request->children && !request->follow)
        return fail_usage(error, "choose one of --children and --no-follow");
    return true;
}

/* Without -m, the metric is what the other options ask about. */
static enum counter default_metric(const struct options *options)
{
    const struct view *view = &options->view;
    enum counter metric = view_has(view, KEY_HOLDER) ? LIVE_BYTES
                          : options->wishes.pages    ? RESIDENT_BYTES
                          : view->last_us            ? LIVE_BYTES
                                                     : view->metric;

    FOR_EACH (const struct limit, limit, options->limits)
        if (limit->counter == LEAKED || limit->counter == LEAKED_BYTES)
            metric = limit->counter;
    return metric;
}

bool settle_profile(struct options *options, GError **error)
{
    struct request *request = &options->request;
    struct view *view = &options->view;

    if (!check_targets(request, error) || !limits_fit(options->limits, false, error))
        return false;
    if (!options->has_metric)
        view->metric = default_metric(options);
    if (counters_asked_for(options) & HAS(COPIED_BYTES))
        return fail_usage(error, "copied_bytes is measured by 'allocprof snapshot'; for the code "
                                 "that copies pages, use --pages --by type,region");
    request->finds_holders =
        view_has(view, KEY_HOLDER) || counters_asked_for(options) & counters_with(NEEDS_SCAN);
    if (request->finds_holders && options->wishes.gc_only)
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
    options->wishes.starts_command = request->command != NULL;

    struct demands demands = {view, options->limits, request->regions->len > 0,
                              request->pids->len > 0, options->oom_dir != NULL};

    options->wishes.spares_machine =
        request->all && !demands_need_exactness(&demands, &options->wishes);
    request->plan = plan_resolve(&options->wishes);
    request->warns_of_slowdown = request->pids->len && request->plan.sees_every_block;
    return plan_check(&request->plan, &options->wishes, &demands, error) &&
           options_settle_outputs(options, false, error);
}

bool settle_snapshot(struct options *options, GError **error)
{
    struct view *view = &options->view;

    if (options->request.pids->len == 0 || options->files->len)
        return fail_usage(error,
                          "snapshot takes running processes, as in 'allocprof snapshot -p PID'");
    view->has_default_metric = !options->has_metric;
    if (view->has_default_metric)
        view->metric = LIVE_BYTES;
    if (!(holder_counters(true) & HAS(view->metric)))
        return fail_usage(
            error, "a snapshot has no %s, only what is live; use -m live-bytes, or profile with -p",
            counter_name(view_named_metric(view)));
    if (view_has(view, KEY_THREAD) || view_has(view, KEY_LINE) || view_has(view, KEY_MODULE))
        return fail_usage(
            error, "a snapshot does not know who made a block; use --by type, holder or size");
    return limits_fit(options->limits, false, error) &&
           options_settle_outputs(options, true, error);
}

bool settle_why(struct options *options, GError **error)
{
    struct view *view = &options->view;

    FOR_EACH_POINTER (const char, word, options->files)
        if (!parse_pids("why", word, &options->request.pids, error))
            return false;
    if (options->request.pids->len == 0)
        return fail_usage(error, "why takes running processes, as in 'allocprof why PID'");
    view_add(view, KEY_HOLDER);
    view->metric = RESIDENT_BYTES;
    view->shows_survey = true;
    return check_targets(&options->request, error) && limits_fit(options->limits, false, error) &&
           options_settle_outputs(options, true, error);
}
