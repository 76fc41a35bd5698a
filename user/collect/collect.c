#include <errno.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "collect/session.h"
#include "runtime/sampler.h"

#define POLL_US 250000
#define START_UP_US 5000000
#define SETTLE_US 5000 /* for handlers that were running when counting stopped */

static const char *describe_targets(const struct session *session, GString *text)
{
    const struct request *request = session->request;

    if (request->all)
        return "every process; each one pays for the probes while they are in";
    if (request->command)
        g_string_printf(text, "%s (%d)", request->command[0], session->launch.pid);
    for (guint i = 0; !request->command && i < request->pids->len; i++) {
        pid_t pid = g_array_index(request->pids, pid_t, i);
        g_autofree char *comm = proc_comm(pid);

        g_string_append_printf(text, "%s%s (%d)", i ? ", " : "", comm ? comm : "?", pid);
    }
    return text->str;
}

void announce_start(struct session *session)
{
    const struct observer *observer = &session->request->observer;
    g_autoptr(GString) text = g_string_new(NULL);

    if (session->started)
        return;
    bursts_put_first_in(session);
    if (session->failure)
        return;
    session->started = true;
    session->started_at = g_get_monotonic_time();
    /* A started command has been counted from its beginning, and may be between bursts by now. */
    if (!session->request->command)
        session->kernel->control->enabled = true;
    say("profiling %s%s", describe_targets(session, text),
        session->request->duration_us || session->request->command ? "" : "; Ctrl-C stops");
    if (observer->on_start)
        session->observer_fd = observer->on_start(observer->data);
}

void show_progress(const struct session *session, const char *step, const char *object)
{
    const struct observer *observer = &session->request->observer;

    if (observer->on_progress && !session->started)
        observer->on_progress(observer->data, step, object);
}

const struct profile *collect_refresh(struct session *session)
{
    rows_poll(session, false);
    note_cost(session);
    return session->profile;
}

static bool check_pid(pid_t pid, GError **error)
{
    long process = proc_status(pid, "Tgid");

    if (process < 0)
        return fail(error, "no process has PID %d; find the right one with 'pgrep -a NAME'", pid);
    if (process != pid)
        return fail(error, "%d is a thread; use its process, -p %ld", pid, process);
    if (pid == getpid() || !proc_live_thread(pid, 0))
        return fail(error,
                    "%d is a zombie, a kernel thread or allocprof itself; name a running "
                    "program",
                    pid);
    return true;
}

static bool fail_uncovered(const struct session *session, const struct profile_process *process,
                           GError **error)
{
    if (session->request->gc_only)
        return fail(error,
                    "no garbage collector that allocprof knows in %s (%d); leave out --gc-only",
                    process->comm, process->pid);
    if (session->request->sample_bytes)
        return fail(error, "cannot sample %s (%d): it is %s", process->comm, process->pid,
                    process->not_covered ? process->not_covered
                                         : "gone, or ignores LD_PRELOAD; leave out --sample");
    return fail(error, "no allocator found in %s (%d): it is %s", process->comm, process->pid,
                process->not_covered ? process->not_covered
                                     : "gone, or has no allocator that --runtime allows");
}

static bool attach_to_pids(struct session *session, GError **error)
{
    const GArray *pids = session->request->pids;
    g_autoptr(GPtrArray) images = g_ptr_array_new();

    for (guint i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        struct image *image = image_adopt(session, pid);

        if (!image)
            return check_pid(pid, error) && fail(error, "too many PIDs; raise --max-processes");
        session->targets_running += !image->named_by_user;
        image->named_by_user = true;
        g_ptr_array_add(images, image);
    }
    images_catch_up(session);
    if (session->failure)
        return false;
    if (!session->saw_allocator)
        return fail_uncovered(session, ((struct image *)images->pdata[0])->record, error);
    if (session->request->only_inspect)
        inspect_modules(session);
    else
        announce_start(session);
    return true;
}

static void attach_to_all(struct session *session)
{
    g_autoptr(GArray) pids = proc_list();

    for (guint i = 0; i < pids->len; i++)
        if (g_array_index(pids, pid_t, i) != getpid())
            image_adopt(session, g_array_index(pids, pid_t, i));
    images_catch_up(session);
    announce_start(session);
}

/* Returns a signalfd for the signals that we act on. */
static int take_over_signals(struct inheritance *inheritance)
{
    struct sigaction hangup;
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGCHLD);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, &inheritance->blocked);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inheritance->on_child);
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, &inheritance->on_pipe);

    /* Each link is a descriptor. If this is refused, what we have may well do. */
    getrlimit(RLIMIT_NOFILE, &inheritance->files);
    setrlimit(RLIMIT_NOFILE,
              &(struct rlimit){inheritance->files.rlim_max, inheritance->files.rlim_max});
    return signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
}

static bool is_wanted(const struct request *request, const struct runtime *runtime)
{
    if (request->sample_bytes || runtime == &sampler_runtime)
        return request->sample_bytes && runtime == &sampler_runtime;
    if (runtime->origin == ORIGIN_REGIONS)
        return !request->max_overhead;
    return request->runtimes & 1U << runtime->origin;
}

static void configure(struct session *session)
{
    const struct request *request = session->request;
    struct control *control = session->kernel->control;
    struct active_runtime *active = session->runtimes;

    session->host =
        (struct runtime_host){session->kernel,  session->profile, request->frees,
                              request->gc_only, request->regions, request->sample_bytes};
    /* Any process may install a filter at any moment, so none can be given a return probe. */
    if (session->trial.returns_kill_under_seccomp && request->frees && !request->force_frees &&
        !request->gc_only && !request->sample_bytes) {
        session->host.frees = false;
        host_warn(&session->host,
                  "on this kernel a return probe kills a process under a seccomp filter, so frees "
                  "are left out; upgrade the kernel, or use --force-frees if no target has one");
    }
    control->all = request->all;
    control->follow = request->follow || request->all;
    control->by_thread = session->profile->has_threads = request->by_thread;
    control->by_size = session->profile->has_sizes = request->by_size;
    for (const struct runtime *const *runtime = runtimes; *runtime; runtime++)
        if (is_wanted(request, *runtime))
            *active++ = (struct active_runtime){*runtime, (*runtime)->create(&session->host)};
}

static bool start(struct session *session, GError **error)
{
    const struct request *request = session->request;

    for (guint i = 0; request->pids && i < request->pids->len; i++)
        if (!check_pid(g_array_index(request->pids, pid_t, i), error))
            return false;
    struct capacity capacity = request->capacity;

    /* The index alone is half of our memory. */
    if (!request->frees)
        capacity.blocks = 1;
    session->kernel = kernel_open(capacity, error);
    if (!session->kernel || !images_init(session, error) ||
        !run_trial(session->kernel, &session->trial, error))
        return false;
    configure(session);
    if (!kernel_watch_processes(session->kernel, error) || !bursts_start(session, error))
        return false;
    session->started_at = g_get_monotonic_time();
    if (request->command)
        return command_start(session, error);
    if (!request->all)
        return attach_to_pids(session, error);
    attach_to_all(session);
    return true;
}

static bool targets_have_ended(const struct session *session)
{
    if (session->request->command)
        return session->tracer.command_ended;
    return !session->request->all && session->targets_running == 0;
}

/* Returns whether we were told to stop. */
static bool wait_and_react(struct session *session, int signals, gint64 until)
{
    struct pollfd sources[] = {{signals, POLLIN, 0},
                               {ring_buffer__epoll_fd(session->events), POLLIN, 0},
                               {session->file_watcher, POLLIN, 0},
                               {session->observer_fd, POLLIN, 0}};
    const struct observer *observer = &session->request->observer;
    gint64 left_us = MIN(until, bursts_deadline(session)) - g_get_monotonic_time();
    gint64 wait_us = session->stale->len ? 0 : MAX(left_us, 0);
    struct signalfd_siginfo signal;
    bool stop = false;

    ppoll(sources, G_N_ELEMENTS(sources),
          &(struct timespec){wait_us / G_USEC_PER_SEC, wait_us % G_USEC_PER_SEC * 1000}, NULL);
    bursts_step(session);
    while (read(signals, &signal, sizeof(signal)) == sizeof(signal))
        stop |= signal.ssi_signo != SIGCHLD;
    unplant_changed_files(session);
    if (session->request->command)
        tracer_poll(&session->tracer);
    images_catch_up(session);
    if (sources[3].revents && !stop)
        stop = observer->on_wake(observer->data, session);
    return stop;
}

/* The clock is reset once a command has its probes; one that never gets any is not waited for. */
static gint64 deadline(const struct session *session)
{
    gint64 duration = session->request->duration_us;

    if (!duration)
        return G_MAXINT64;
    return session->started_at + (session->started ? duration : MAX(duration, START_UP_US));
}

/* Returns whether a signal ended it. */
static bool run(struct session *session, int signals)
{
    const struct request *request = session->request;
    gint64 next_poll = g_get_monotonic_time() + POLL_US, intervals = 1;

    while (!targets_have_ended(session) && !session->failure) {
        gint64 end = deadline(session);
        gint64 next_interval = request->interval_us
                                   ? session->started_at + intervals * request->interval_us
                                   : G_MAXINT64;
        gint64 next_report = MIN(end, next_interval);

        if (wait_and_react(session, signals, MIN(next_poll, next_report)))
            return true;
        gint64 now = g_get_monotonic_time();

        if (now >= end)
            break;
        if (now < next_poll && now < next_interval)
            continue;
        gint64 repeated_us = rows_poll(session, false);

        /*
         * With very many stacks, poll less often rather than take a core. Waiting saves none of the
         * work on new rows and ended processes: it would pile up, and lengthen the next wait.
         */
        next_poll = now + MAX(POLL_US, 5 * repeated_us);
        if (now >= next_interval) {
            note_cost(session);
            request->on_interval(session->profile, request->data);
            intervals = (g_get_monotonic_time() - session->started_at) / request->interval_us + 1;
        }
    }
    return false;
}

static bool check_command(struct session *session, GError **error)
{
    const char *name = session->request->command[0];
    const GPtrArray *processes = session->profile->processes;
    int cause = launch_failure(&session->launch);

    if (cause)
        return fail(error, "cannot run %s: %s; check its path and permissions", name,
                    g_strerror(cause));
    if (!session->tracer.command_ended)
        say("%s (%d) is left running", name, session->launch.pid);
    if (session->saw_allocator)
        return true;
    for (guint i = 0; i < processes->len; i++)
        if (((struct profile_process *)processes->pdata[i])->not_covered)
            return fail_uncovered(session, processes->pdata[i], error);
    return fail_uncovered(
        session, &(struct profile_process){.comm = name, .pid = session->launch.pid}, error);
}

static bool finish(struct session *session, bool interrupted, struct outcome *outcome,
                   GError **error)
{
    bursts_settle(session, true);
    session->kernel->control->enabled = false;
    g_hash_table_remove_all(session->plantings);
    g_usleep(SETTLE_US);
    if (session->request->command)
        command_let_go(session, interrupted);
    outcome->command_status = session->tracer.command_status;
    rows_poll(session, true);
    if (session->failure || (session->request->command && !check_command(session, error)))
        return false;
    outcome->warnings_said = session->profile->quality.warnings->len;
    note_cost(session);
    note_quality(session);
    return true;
}

static void release(struct session *session)
{
    g_hash_table_unref(session->plantings);
    if (session->images) {
        g_autoptr(GList) images = g_hash_table_get_values(session->images);

        for (GList *node = images; node; node = node->next)
            image_release(session, node->data);
        g_hash_table_unref(session->images);
        g_hash_table_unref(session->running);
        g_ptr_array_unref(session->stale);
        ring_buffer__free(session->events);
    }
    FOR_EACH_RUNTIME (runtime, session, destroy)
        runtime->is->destroy(runtime->state);
    g_hash_table_unref(session->modules);
    g_hash_table_unref(session->module_ids);
    g_hash_table_unref(session->samples);
    bursts_free(session->bursts);
    extrapolation_free(session->extrapolation);
    tracer_release(&session->tracer);
    if (session->file_watcher >= 0)
        close(session->file_watcher);
    kernel_free(session->kernel);
}

bool collect(const struct request *request, struct outcome *outcome, GError **error)
{
    struct session session = {.request = request, .profile = profile_new(), .observer_fd = -1};
    int signals = take_over_signals(&session.inheritance);

    session.samples = g_hash_table_new(NULL, NULL);
    modules_init(&session);
    planting_init(&session);

    bool done = start(&session, error) &&
                (request->only_inspect || finish(&session, run(&session, signals), outcome, error));

    if (session.failure)
        g_propagate_error(error, session.failure);
    release(&session);
    close(signals);
    if (done)
        outcome->profile = session.profile;
    else
        profile_free(session.profile);
    return done;
}
