#include "cli/watch.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "cli/output.h"
#include "cli/progress.h"
#include "report/http/server.h"
#include "report/live/live.h"

static void print_progress(void *data, const char *step, const char *object)
{
    g_autofree char *text = step ? g_strconcat(step, " ", object, NULL) : NULL;

    if (!((const struct watch *)data)->started)
        progress_show(text);
}

static void wake_at(const struct watch *watch, gint64 time)
{
    struct itimerspec when = {.it_value = {time / G_USEC_PER_SEC, time % G_USEC_PER_SEC * 1000}};

    timerfd_settime(watch->timer, TFD_TIMER_ABSTIME, &when, NULL);
}

static int start(void *data)
{
    struct watch *watch = data;

    watch->started = true;
    if (watch->server)
        server_start(watch->server, watch->epoll);
    if (watch->live && !live_start(watch->live, watch->epoll))
        g_clear_pointer(&watch->live, live_free);
    wake_at(watch, g_get_monotonic_time());
    return watch->server || watch->live ? watch->epoll : -1;
}

static const struct profile *refresh(void *run)
{
    return collect_refresh(run);
}

static bool wake(void *data, struct run *run)
{
    struct watch *watch = data;
    struct feed feed = {refresh, run, save_to_new_file};
    gint64 for_server = watch->server ? server_wake(watch->server, feed) : G_MAXINT64;
    gint64 for_live = watch->live ? live_wake(watch->live, feed) : G_MAXINT64;

    if (for_live == LIVE_QUIT)
        return true;
    wake_at(watch, MIN(for_server, for_live));
    return false;
}

bool watch_init(struct watch *watch, struct options *options, GError **error)
{
    struct request *request = &options->request;

    *watch = (struct watch){.checkpoints = g_ptr_array_new(),
                            .epoll = epoll_create1(EPOLL_CLOEXEC),
                            .timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)};
    if (epoll_ctl(watch->epoll, EPOLL_CTL_ADD, watch->timer, &(struct epoll_event){EPOLLIN, {0}}))
        return fail(error, "cannot make a timer: %s; check 'ulimit -n'", g_strerror(errno));
    request->observer =
        (struct observer){watch, is_foreground(STDERR_FILENO) ? print_progress : NULL, start, wake,
                          watch->checkpoints};
    if (options->wants_live && is_foreground(STDOUT_FILENO))
        watch->live = live_new(&options->view, watch->checkpoints);
    if (options->listen.host)
        watch->server = server_new(&options->listen, &options->view, watch->checkpoints, error);
    return !options->listen.host || watch->server;
}

void watch_release(struct watch *watch)
{
    live_free(watch->live);
    server_free(watch->server);
    g_ptr_array_unref(watch->checkpoints);
    close(watch->epoll);
    close(watch->timer);
}
