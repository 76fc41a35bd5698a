#include "why/pause.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "target/family.h"
#include "target/launch.h"
#include "target/procfs.h"

#define CHECK_US 100000

struct pause pause_new(const struct why_request *request)
{
    struct inheritance unused;
    struct pause pause = {request, ARRAY_OF(gint64), take_over_signals(&unused),
                          .began = g_get_monotonic_time()};

    FOR_EACH (const pid_t, pid, request->pids)
        g_array_append_vals(pause.start_times, &(gint64){proc_start_time(*pid)}, 1);
    return pause;
}

void pause_release(struct pause *pause)
{
    g_array_unref(pause->start_times);
    close(pause->signals);
}

static bool still_runs(pid_t pid, gint64 start_time)
{
    /* The time of the boot, from which the other follows, wavers. */
    return proc_live_thread(pid, 0) && ABS(proc_start_time(pid) - start_time) <= 1;
}

GArray *pause_list_targets(const struct pause *pause, bool with_descendants)
{
    GArray *pids = ARRAY_OF(pid_t);

    FOR_EACH (const pid_t, pid, pause->request->pids) {
        if (!still_runs(*pid, g_array_index(pause->start_times, gint64, INDEX_OF(pid))))
            continue;
        g_autoptr(GArray) descendants = with_descendants ? proc_descendants(*pid) : ARRAY_OF(pid_t);

        g_array_append_vals(pids, pid, 1);
        FOR_EACH (const pid_t, descendant, descendants)
            if (*descendant != getpid() && !is_our_ancestor(*descendant))
                g_array_append_vals(pids, descendant, 1);
    }
    return pids;
}

void pause_show(const struct pause *pause, const char *activity)
{
    gint64 length = pause->request->duration_us, gone = g_get_monotonic_time() - pause->began;
    g_autofree char *step =
        length ? g_strdup_printf("%.0f of %.0f s: %s", (double)MIN(gone, length) / G_USEC_PER_SEC,
                                 (double)length / G_USEC_PER_SEC, activity)
               : g_strdup(activity);

    if (pause->request->on_progress)
        pause->request->on_progress(step);
}

static void check_targets(struct pause *pause)
{
    if (g_get_monotonic_time() < pause->next_check)
        return;
    g_autoptr(GArray) running = pause_list_targets(pause, false);

    pause->have_ended = running->len == 0;
    pause->next_check = g_get_monotonic_time() + CHECK_US;
    pause_show(pause, "watching");
}

bool pause_sleep_probed(struct pause *pause, gint64 us)
{
    struct timespec wait = {us / G_USEC_PER_SEC, us % G_USEC_PER_SEC * 1000};

    return ppoll(&(struct pollfd){pause->signals, POLLIN, 0}, 1, &wait, NULL) <= 0;
}

bool pause_sleep(struct pause *pause, gint64 us)
{
    struct signalfd_siginfo signal;

    pause_sleep_probed(pause, CLAMP(us, 0, CHECK_US));
    while (read(pause->signals, &signal, sizeof(signal)) == sizeof(signal)) {
        if (signal.ssi_signo == SIGTSTP)
            suspend_self();
        pause->was_terminated |= signal.ssi_signo == SIGTERM || signal.ssi_signo == SIGHUP;
        pause->was_interrupted |= pause->was_terminated || signal.ssi_signo == SIGINT;
    }
    check_targets(pause);
    return !pause->was_interrupted && !pause->have_ended;
}
