/* The one loop. It alone drains events, and it calls the parts in a fixed order. */
#include "collect/collect.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <time.h>
#include <unistd.h>

#include "collect/accuracy.h"
#include "collect/events.h"
#include "collect/hazards.h"
#include "collect/holders.h"
#include "collect/injection.h"
#include "collect/pace.h"
#include "collect/release.h"
#include "collect/resident.h"
#include "collect/samples.h"
#include "collect/scan.h"
#include "collect/targets.h"
#include "profile/findings.h"
#include "profile/history.h"
#include "target/family.h"
#include "target/procfs.h"

#define START_UP_US 5000000
#define SETTLE_US 5000 /* for handlers that were running when counting stopped */
#define LET_GO_US 500000
#define EXIT_GRACE_US 300000
#define DOWNLOAD_STEP_US 200000
#define DOWNLOADS_US 30000000

struct run {
    struct parts parts;
    struct events *events;
    struct samples *samples;
    struct holders *holders;
    struct inheritance inheritance;
    struct launch launch;
    int signals;
    int observer_fd;
    bool started;
    gint64 started_at;
    gint64 woke_at;
    struct pace pace;
    bool covers_something;
    bool command_is_loaded;
    gint64 own_cpu_at_start;
    bool must_save;
    bool was_terminated;
};

/* ---- Keeping up with the targets ---- */

/* Scans only the images that are waiting now, so that a storm of processes cannot keep us here. */
static void catch_up(struct run *run)
{
    const struct parts *parts = &run->parts;

    events_drain(run->events);
    for (guint left = processes_queue_length(parts->processes); left > 0; left--) {
        struct image *image = processes_dequeue(parts->processes);

        if (!image)
            continue;
        scan_image(parts, image);
        if (image->coverage == COVERAGE_SOME && !image->is_ignored) {
            run->covers_something = true;
            run->command_is_loaded |=
                image->is_requested && (image->last_load != LOAD_NONE || !image_is_dynamic(image));
        }
        events_drain(run->events);
    }
    if (!parts->request->only_inspect)
        quality_say(&parts->profile->quality, SAY_URGENT);
}

/* What the targets did while we attached is in no row. */
static void restart_memory(const struct parts *parts)
{
    g_autoptr(GPtrArray) images = processes_list(parts->processes);

    FOR_EACH_POINTER (struct image, image, images) {
        image->record->memory.is_known = false;
        resident_read(parts, image);
    }
}

static gint64 own_cpu_ns(void)
{
    return (gint64)clock() * (1000000000 / CLOCKS_PER_SEC);
}

static void start_profiling(struct run *run)
{
    const struct parts *parts = &run->parts;
    const struct observer *observer = &parts->request->observer;

    if (run->started || attachments_failure(parts->attachments))
        return;
    throttle_start(parts->throttle);
    if (attachments_failure(parts->attachments))
        return;
    attachments_start(parts->attachments);
    run->started = true;
    run->started_at = g_get_monotonic_time();
    run->own_cpu_at_start = own_cpu_ns();
    /* A command has been counted from its beginning, and may be between bursts by now. */
    if (!parts->request->command) {
        restart_memory(parts);
        kernel_set_counting(parts->kernel, true);
    }
    targets_announce(parts->request, &run->launch);
    if (observer->on_start)
        run->observer_fd = observer->on_start(observer->data);
}

static void stop_holding(const struct parts *parts)
{
    kernel_set_holding(parts->kernel, false);
    tracer_let_go(parts->tracer);
}

/* Returns the time spent on rows that are new or final. */
static gint64 read_rows(struct run *run, bool only_touched)
{
    samples_read(run->samples, only_touched);

    gint64 start = g_get_monotonic_time();

    /* The files and names that new rows refer to were announced before the rows were made. */
    events_drain(run->events);
    samples_add_new(run->samples);
    return g_get_monotonic_time() - start;
}

static struct image *image_of_thread(const struct parts *parts, pid_t tid)
{
    struct image *image = processes_find_running(parts->processes, tid);

    return image ? image
                 : processes_find_running(parts->processes, (pid_t)proc_status(tid, "Tgid"));
}

static void on_new_code(struct run *run, const struct stop *stop)
{
    /* The first round may drain events that queue the held process again. */
    catch_up(run);
    catch_up(run);

    struct image *image = image_of_thread(&run->parts, stop->tid);
    const struct request *request = run->parts.request;

    if (image && holders_await_shutdown(run->holders, image)) {
        read_rows(run, false);
        image->thread = stop->tid;
        holders_scan_shutdown(run->holders, image);
    }
    /* A scan at the exit needs the registers of every thread, so each must be held there. */
    tracer_follow_threads(run->parts.tracer, stop,
                          !image || !image_announces_spawns(image) || request->finds_holders);
    if (run->covers_something)
        start_profiling(run);
    if (!request->follow && !request->finds_holders && run->command_is_loaded)
        stop_holding(&run->parts);
}

static void on_exiting(struct run *run, const struct stop *stop)
{
    const struct parts *parts = &run->parts;
    struct image *image = image_of_thread(parts, stop->tid);

    if (image && stop->cause == STOP_THREAD_EXIT && proc_live_thread(image->pid, stop->tid)) {
        attachments_thread_exited(parts->attachments, image, stop->tid);
        catch_up(run);
    } else if (image && image->state < IMAGE_EXITING) {
        processes_advance(image, IMAGE_EXITING);
        image->thread = stop->tid;
        resident_read(parts, image);
        sources_poll(parts->sources, image, true);
        if (run->holders) {
            read_rows(run, false);
            holders_scan_ending(run->holders, image);
        }
    }
}

static void serve_held_threads(struct run *run)
{
    struct tracer *tracer = run->parts.tracer;

    for (struct stop stop; tracer_next_stop(tracer, &stop); tracer_resume(tracer, &stop)) {
        if (stop.cause == STOP_OTHER)
            continue;
        events_drain(run->events);
        if (tracer_is_holding(tracer) && stop.cause == STOP_NEW_CODE)
            on_new_code(run, &stop);
        else if (tracer_is_holding(tracer))
            on_exiting(run, &stop);
    }
}

/* ---- Reading the counters ---- */

static void step_throttle(struct run *run, enum occasion occasion)
{
    enum rows_to_read rows = throttle_step(run->parts.throttle, occasion);

    if (rows != READ_NO_ROWS) {
        read_rows(run, rows == READ_TOUCHED_ROWS);
        throttle_rows_were_read(run->parts.throttle);
    }
}

static void poll_images(const struct run *run, bool last)
{
    const struct parts *parts = &run->parts;
    g_autoptr(GPtrArray) images = processes_list(parts->processes);

    FOR_EACH_POINTER (struct image, image, images) {
        if (image_has_ended(image))
            processes_advance(image, IMAGE_FINAL);
        if (image_has_ended(image) || last)
            throttle_conclude_image(parts->throttle, image->id);
        if (parts->request->inject && !last)
            injection_poll(parts, image);
        if (!image->is_ignored)
            sources_poll(parts->sources, image, last);
        /* Under -a it would cost more than the rest of a poll. A traced command can have none. */
        if (image->state == IMAGE_RUNNING && !parts->request->all &&
            !tracer_is_holding(parts->tracer))
            hazards_watch_for_debugger(parts, image);
        samples_learn_jit_names(run->samples, image);
        scan_again_if_partial(parts, image);
        resident_poll(parts, image, last);
    }
}

/* Brings the whole profile up to date. Returns the time spent on what every poll does again. */
static gint64 poll_counters(struct run *run, bool last)
{
    const struct parts *parts = &run->parts;
    gint64 start = g_get_monotonic_time(), once_us = 0;

    step_throttle(run, last ? ON_STOP : ON_POLL);
    events_drain(run->events);
    quality_begin_poll(&parts->profile->quality);
    poll_images(run, last);
    once_us += read_rows(run, false);

    /* Read once: the targets run on, and a report's counts of what was lost must agree. */
    struct ledger_totals totals = ledger_totals(parts->ledger);

    run->pace.live_bytes = totals.live_bytes;
    samples_set_totals(run->samples, &totals, last);
    sources_after_poll(parts->sources, last);
    holders_release_final(run->holders);
    once_us += release_final_images(parts, last);
    if (!last)
        once_us += release_unused(parts);

    gint64 naming_start = g_get_monotonic_time();

    late_names_take(parts->late_names, 0);
    once_us += g_get_monotonic_time() - naming_start;
    accuracy_assess(parts, &totals);
    quality_say(&parts->profile->quality, SAY_URGENT);
    parts->profile->run.duration_ns = 1000 * (g_get_monotonic_time() - run->started_at);
    parts->profile->run.own_cpu_ns = own_cpu_ns() - run->own_cpu_at_start;
    findings_on_memory(parts->profile);
    if (parts->request->view)
        findings_on_view(parts->profile, parts->request->view);
    /* The clock is set back when a command gets its probes. */
    if (run->started) {
        profile_add_moment(parts->profile, totals.live_bytes,
                           totals.peak_time_ns - 1000 * run->started_at, last);
        history_record(parts->profile);
    }
    resident_save_victims(parts);
    return g_get_monotonic_time() - start - once_us;
}

const struct profile *collect_refresh(struct run *run)
{
    poll_counters(run, false);
    return run->parts.profile;
}

/* ---- The loop ---- */

/* `wait_us` is how long we meant to sleep. Returns whether we were told to stop. */
static bool take_signals(struct run *run, gint64 wait_us)
{
    struct signalfd_siginfo signal;
    bool stop = false;

    while (read(run->signals, &signal, sizeof(signal)) == sizeof(signal)) {
        if (signal.ssi_signo == SIGTSTP) {
            step_throttle(run, ON_SUSPEND);
            links_wait_until_closed();
            suspend_self();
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
    gint64 wait_us = processes_queue_length(parts->processes) ? 0 : MAX(left_us, 0);

    ppoll(waited, G_N_ELEMENTS(waited),
          &(struct timespec){wait_us / G_USEC_PER_SEC, wait_us % G_USEC_PER_SEC * 1000}, NULL);

    bool stop = take_signals(run, wait_us);

    step_throttle(run, ON_WAKE);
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

static void poll_as_due(struct run *run, gint64 now, bool will_be_shown)
{
    enum poll_work work = will_be_shown ? POLL_ALL : pace_choose(&run->pace, &run->parts, now);

    if (work == POLL_ALL) {
        pace_plan(&run->pace, &run->parts, work, now, poll_counters(run, false));
    } else if (work == POLL_IMAGES) {
        step_throttle(run, ON_POLL);
        poll_images(run, false);
        pace_plan(&run->pace, &run->parts, work, now, g_get_monotonic_time() - now);
    }
}

/* Returns whether a signal ended it. */
static bool loop(struct run *run)
{
    const struct request *request = run->parts.request;
    gint64 intervals = 1;

    run->woke_at = run->started_at;
    pace_start(&run->pace);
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

static bool check_probes(const struct run *run, GError **error)
{
    const GError *failure = attachments_failure(run->parts.attachments);

    if (failure)
        return fail(error, "%s", failure->message);
    return run->covers_something || run->parts.request->all ||
           targets_fail_uncovered(&run->parts, &run->launch, error);
}

static bool finish(struct run *run, bool interrupted, struct outcome *outcome, GError **error)
{
    const struct parts *parts = &run->parts;
    char *const *command = parts->request->command;

    step_throttle(run, ON_STOP);
    holders_prepare(run->holders);
    sources_before_stop(parts->sources);
    if (parts->request->pages)
        resident_finish_all(parts);
    kernel_set_counting(parts->kernel, false);
    if (!run->holders)
        attachments_drop_all(parts->attachments);
    g_usleep(SETTLE_US);
    if (command)
        let_command_go(run, interrupted);
    outcome->command_status = MAX(tracer_command_status(parts->tracer), 0);
    outcome->was_terminated = run->was_terminated;
    events_drain(run->events);
    if (tracer_command_status(parts->tracer) >= 0 && !parts->request->children)
        targets_report_survivors(parts);
    poll_counters(run, true);
    if (run->holders) {
        holders_finish(run->holders);
        attachments_drop_all(parts->attachments);
        findings_on_view(parts->profile, parts->request->view);
    }

    int cause = command ? launch_failure(&run->launch) : 0;

    if (cause)
        return fail(error, "cannot run %s: %s; check its path and permissions", command[0],
                    g_strerror(cause));
    if (command && tracer_command_status(parts->tracer) < 0)
        say("%s (%d) is left running", command[0], run->launch.pid);
    if (!check_probes(run, error))
        return false;
    await_debug_files(run);
    return true;
}

static bool profile_targets(struct run *run, struct outcome *outcome, GError **error)
{
    const struct request *request = run->parts.request;

    run->holders = holders_new(&run->parts, run->samples);
    run->started_at = g_get_monotonic_time();
    if (!targets_adopt(&run->parts, &run->launch, &run->inheritance, error))
        return false;
    if (!request->command) {
        catch_up(run);
        if (request->inject) {
            if (!injection_start(&run->parts, error))
                return false;
            catch_up(run);
        }
        if (!check_probes(run, error))
            return false;
    }
    if (request->only_inspect) {
        g_autoptr(GList) modules = cache_list(run->parts.cache);

        for (GList *node = modules; node; node = node->next)
            request->only_inspect(node->data);
        return true;
    }
    if (!request->command)
        start_profiling(run);
    return finish(run, loop(run), outcome, error);
}

bool collect(const struct request *request, struct outcome *outcome, GError **error)
{
    struct run run = {.parts = {.request = request, .profile = profile_new()}, .observer_fd = -1};

    if (request->view)
        run.parts.profile->run.metric = request->view->metric;
    run.samples = samples_new(&run.parts);
    run.signals = take_over_signals(&run.inheritance);

    bool done = check_pids(request->pids, error) && parts_create(&run.parts, error) &&
                (run.events = events_new(&run.parts, error)) &&
                profile_targets(&run, outcome, error);

    g_clear_pointer(&run.events, events_free);
    holders_free(run.holders);
    samples_free(run.samples);
    parts_release(&run.parts);
    close(run.signals);
    if (!request->only_inspect || !done)
        quality_say(&run.parts.profile->quality, SAY_ALL_URGENT);
    if (done)
        outcome->profile = run.parts.profile;
    else
        profile_free(run.parts.profile);
    return done;
}
