#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "collect/hazards.h"
#include "collect/injection.h"
#include "collect/loop/state.h"
#include "collect/slowdown.h"

#define START_UP_US 5000000

bool take_signals(struct run *run, gint64 wait_us)
{
    struct signalfd_siginfo signal;
    bool stop = false;

    while (read(run->signals, &signal, sizeof(signal)) == sizeof(signal)) {
        if (signal.ssi_signo == SIGTSTP) {
            step_throttle(run, ON_SUSPEND);
            links_wait_until_closed();
            kernel_set_answering(run->parts.kernel, false);
            suspend_self();
            kernel_set_answering(run->parts.kernel, true);
        } else if (signal.ssi_signo == SIGCONT) {
            hazards_after_suspension(&run->parts, g_get_monotonic_time() - run->woke_at - wait_us);
            /* Or a poll that was stopped midway would count as a slow one. */
            run->pace = (struct pace){0};
        } else if (signal.ssi_signo == SIGUSR1) {
            run->must_save = true;
        } else if (signal.ssi_signo != SIGCHLD) {
            run->was_terminated |= signal.ssi_signo != SIGINT;
            stop = true;
        }
    }
    run->woke_at = g_get_monotonic_time();
    return stop;
}

/* Returns whether we were told to stop. */
static bool wait_and_react(struct run *run, gint64 until)
{
    const struct parts *parts = &run->parts;
    const struct observer *observer = &parts->request->observer;
    struct pollfd waited[] = {{run->observer_fd, POLLIN, 0},
                              {run->signals, POLLIN, 0},
                              {events_fd(run->events), POLLIN, 0},
                              {attachments_watch_fd(parts->attachments), POLLIN, 0}};
    gint64 left_us = MIN(until, throttle_deadline(parts->throttle)) - g_get_monotonic_time();
    bool has_work =
        processes_queue_length(parts->processes) || injection_has_rings(parts->injection);
    gint64 wait_us = has_work ? 0 : MAX(left_us, 0);

    ppoll(waited, G_N_ELEMENTS(waited),
          &(struct timespec){wait_us / G_USEC_PER_SEC, wait_us % G_USEC_PER_SEC * 1000}, NULL);

    bool stop = take_signals(run, wait_us);

    step_throttle(run, ON_WAKE);
    slowdown_watch(parts->slowdown);
    attachments_drop_changed_files(parts->attachments);
    serve_held_threads(run);
    catch_up(run);
    return stop || (waited[0].revents && observer->on_wake(observer->data, run));
}

static bool targets_have_ended(const struct parts *parts)
{
    if (parts->request->command)
        return tracer_command_status(parts->tracer) >= 0 &&
               !(parts->request->children && processes_counts(parts->processes).running);
    return !parts->request->all && processes_counts(parts->processes).requested_running == 0;
}

/* The clock is reset once a command has its probes; one that never gets any is not waited for. */
static gint64 deadline(const struct run *run)
{
    gint64 duration = run->parts.request->duration_us;

    if (!duration)
        return G_MAXINT64;
    return run->started_at + (run->started ? duration : MAX(duration, START_UP_US));
}

bool loop(struct run *run)
{
    const struct request *request = run->parts.request;
    gint64 intervals = 1;

    run->woke_at = run->started_at;
    pace_start(&run->pace);
    slowdown_watch(run->parts.slowdown);
    while (!targets_have_ended(&run->parts) && !attachments_failure(run->parts.attachments)) {
        gint64 end = deadline(run);
        gint64 next_interval =
            request->interval_us ? run->started_at + intervals * request->interval_us : G_MAXINT64;
        gint64 next_report = MIN(end, next_interval);

        if (wait_and_react(run, MIN(pace_due(&run->pace, &run->parts), next_report)))
            return true;
        gint64 now = g_get_monotonic_time();

        if (now >= end)
            break;
        poll_as_due(run, now, now >= next_interval || run->must_save);
        if (run->must_save && request->on_save)
            request->on_save(run->parts.profile, request->data);
        run->must_save = false;
        if (now >= next_interval) {
            request->on_interval(run->parts.profile, request->data);
            intervals = (g_get_monotonic_time() - run->started_at) / request->interval_us + 1;
        }
    }
    return false;
}
