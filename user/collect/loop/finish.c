#include "collect/holders.h"
#include "collect/injection.h"
#include "collect/loop/state.h"
#include "collect/resident.h"
#include "profile/findings.h"

#define SETTLE_US 5000 /* for handlers that were running when counting stopped */
#define LET_GO_US 500000
#define EXIT_GRACE_US 300000
#define DOWNLOAD_STEP_US 200000
#define DOWNLOADS_US 30000000

/* A thread that does not stop in time is let go by the kernel when we exit. */
static void let_command_go(struct run *run, bool may_be_exiting)
{
    const struct tracer *tracer = run->parts.tracer;
    gint64 start = g_get_monotonic_time();

    stop_holding(&run->parts);
    for (gint64 waited = 0; waited < LET_GO_US; waited = g_get_monotonic_time() - start) {
        serve_held_threads(run);
        if (tracer_thread_count(tracer) == 0 &&
            (tracer_command_status(tracer) >= 0 || !may_be_exiting || waited > EXIT_GRACE_US))
            break;
        g_usleep(1000);
    }
}

/* The probes are out by now, so only the user waits. */
static void await_debug_files(struct run *run)
{
    const struct parts *parts = &run->parts;
    gint64 start = g_get_monotonic_time(), waited = 0;
    bool has_said = false;

    if (!parts->late_names)
        return;
    late_names_apply_to_holders(parts->late_names);
    while (waited < DOWNLOADS_US && !run->was_terminated && !take_signals(run, 0)) {
        guint awaited = late_names_take(parts->late_names, DOWNLOAD_STEP_US);

        if (!awaited)
            break;
        waited = g_get_monotonic_time() - start;
        if (waited > G_USEC_PER_SEC && !has_said)
            say("waiting for %u debug file(s) from DEBUGINFOD_URLS; Ctrl-C goes on without",
                awaited);
        has_said = waited > G_USEC_PER_SEC;
    }
    late_names_give_up(parts->late_names);
    if (parts->request->view)
        findings_on_view(parts->profile, parts->request->view);
}

bool check_probes(const struct run *run, GError **error)
{
    const GError *failure = attachments_failure(run->parts.attachments);

    if (failure)
        return fail(error, "%s", failure->message);
    return run->covers_something || run->parts.request->all ||
           targets_fail_uncovered(&run->parts, &run->launch, error);
}

static void detach(const struct parts *parts)
{
    injection_leave(parts->injection);
    attachments_drop_all(parts->attachments);
}

bool finish(struct run *run, bool interrupted, struct outcome *outcome, GError **error)
{
    const struct parts *parts = &run->parts;
    char *const *command = parts->request->command;

    kernel_set_answering(parts->kernel, false);
    step_throttle(run, ON_STOP);
    holders_prepare(parts->holders);
    sources_before_stop(parts->sources);
    if (parts->plan->page_counters)
        resident_finish_all(parts->resident);
    kernel_set_counting(parts->kernel, false);
    if (!parts->holders)
        detach(parts);
    g_usleep(SETTLE_US);
    if (command)
        let_command_go(run, interrupted);
    outcome->command_status = MAX(tracer_command_status(parts->tracer), 0);
    outcome->was_terminated = run->was_terminated;
    events_drain(run->events);
    if (tracer_command_status(parts->tracer) >= 0 && !parts->request->children)
        targets_report_survivors(parts);
    poll_counters(run, true);
    if (parts->holders) {
        holders_finish(parts->holders);
        detach(parts);
        findings_on_view(parts->profile, parts->request->view);
    }
    sources_stop(parts->sources, EVERY_ORIGIN);

    int cause = command ? launch_failure(&run->launch) : 0;

    if (cause)
        return fail(error, "cannot run %s: %s; check its path and permissions", command[0],
                    g_strerror(cause));
    if (command && tracer_command_status(parts->tracer) < 0)
        say("%s (%d) is left running", command[0], run->launch.pid);
    if (!check_probes(run, error) || !injection_check_outcome(parts->injection, error))
        return false;
    await_debug_files(run);
    return true;
}
