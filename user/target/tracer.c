#include "target/tracer.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "target/thread_state.h"

/* So that a storm of signals cannot keep us from our timers. SIGCHLD is raised for the rest. */
#define STOPS_AT_A_TIME 256

struct tracer {
    pid_t command;
    int command_status;
    long options;
    bool is_holding;
    int stops_in_a_row;
    GHashTable *threads;
    GHashTable *own_signals; /* thread -> the signal that a probe sent it */
};

struct tracer *tracer_new(void)
{
    return NEW(struct tracer, .command_status = -1, .threads = g_hash_table_new(NULL, NULL),
               .own_signals = g_hash_table_new(NULL, NULL));
}

void tracer_free(struct tracer *tracer)
{
    g_hash_table_unref(tracer->threads);
    g_hash_table_unref(tracer->own_signals);
    g_free(tracer);
}

bool tracer_start(struct tracer *tracer, pid_t command, bool follow, bool holds_exit,
                  GError **error)
{
    /* Without the first, our death during an entry would leave the thread a SIGTRAP. */
    tracer->options =
        PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | (holds_exit ? PTRACE_O_TRACEEXIT : 0);
    if (follow)
        tracer->options |= PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXIT;
    if (ptrace(PTRACE_SEIZE, command, 0, tracer->options))
        return fail(error,
                    "cannot hold the command while probes go in (ptrace: %s); start it yourself "
                    "and use -p",
                    g_strerror(errno));
    tracer->command = command;
    tracer->is_holding = true;
    g_hash_table_add(tracer->threads, GINT_TO_POINTER(command));
    return true;
}

void tracer_take(struct tracer *tracer, pid_t tid)
{
    if (tracer->is_holding && ptrace(PTRACE_SEIZE, tid, 0, tracer->options) == 0)
        g_hash_table_add(tracer->threads, GINT_TO_POINTER(tid));
}

void tracer_follow_threads(const struct tracer *tracer, const struct stop *stop, bool follow)
{
    if (tracer->options & PTRACE_O_TRACEEXIT)
        ptrace(PTRACE_SETOPTIONS, stop->tid, 0,
               tracer->options | (follow ? PTRACE_O_TRACECLONE : 0));
}

bool tracer_is_holding(const struct tracer *tracer)
{
    return tracer->is_holding;
}

guint tracer_thread_count(const struct tracer *tracer)
{
    return g_hash_table_size(tracer->threads);
}

int tracer_command_status(const struct tracer *tracer)
{
    return tracer->command_status;
}

void tracer_expect_signal(struct tracer *tracer, pid_t tid, int signal)
{
    g_hash_table_insert(tracer->own_signals, GINT_TO_POINTER(tid), GINT_TO_POINTER(signal));
}

static void forget(struct tracer *tracer, pid_t tid)
{
    g_hash_table_remove(tracer->threads, GINT_TO_POINTER(tid));
    g_hash_table_remove(tracer->own_signals, GINT_TO_POINTER(tid));
}

static bool may_be_from_probe(pid_t tid, int signal)
{
    siginfo_t info;

    return (signal == SIGURG || signal == SIGWINCH || signal == SIGCHLD) &&
           ptrace(PTRACE_GETSIGINFO, tid, 0, &info) == 0 && info.si_code == SI_KERNEL;
}

static enum stop_cause take_stop(struct tracer *tracer, pid_t tid, int status)
{
    int event = status >> 8, signal = status & 0xff;
    unsigned long former_tid;

    /* A thread that execs takes the main thread's id, and obeys only once its stop is taken. */
    if (event == PTRACE_EVENT_EXEC)
        waitid(P_PID, tid, &(siginfo_t){0}, WSTOPPED | WNOHANG | __WALL);
    if (event == PTRACE_EVENT_EXEC && ptrace(PTRACE_GETEVENTMSG, tid, 0, &former_tid) == 0)
        forget(tracer, (pid_t)former_tid);
    g_hash_table_add(tracer->threads, GINT_TO_POINTER(tid));

    if (event == 0)
        return may_be_from_probe(tid, signal) ? STOP_NEW_CODE : STOP_OTHER;
    if (event == PTRACE_EVENT_EXIT)
        return thread_system_call(tid) == SYS_exit ? STOP_THREAD_EXIT : STOP_PROCESS_EXIT;
    return event == PTRACE_EVENT_STOP && signal != SIGTRAP ? STOP_OTHER : STOP_NEW_CODE;
}

bool tracer_next_stop(struct tracer *tracer, struct stop *stop)
{
    while (tracer->command && tracer->stops_in_a_row++ < STOPS_AT_A_TIME) {
        siginfo_t info = {0};

        /* Taking the stop off the queue would lose its signal if we died before passing it on. */
        if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) || !info.si_pid)
            break;
        if (info.si_code == CLD_TRAPPED) {
            *stop = (struct stop){info.si_pid, take_stop(tracer, info.si_pid, info.si_status),
                                  info.si_status};
            return true;
        }
        waitpid(info.si_pid, NULL, __WALL);
        forget(tracer, info.si_pid);
        if (info.si_pid == tracer->command)
            tracer->command_status = info.si_status + (info.si_code == CLD_EXITED ? 0 : 128);
    }
    if (tracer->stops_in_a_row > STOPS_AT_A_TIME)
        raise(SIGCHLD);
    tracer->stops_in_a_row = 0;
    return false;
}

void tracer_resume(struct tracer *tracer, const struct stop *stop)
{
    void *tid = GINT_TO_POINTER(stop->tid);
    int event = stop->status >> 8;
    long deliver = event == 0 ? stop->status & 0xff : 0;
    /* Under job control it stays stopped until SIGCONT. */
    enum __ptrace_request resume = event && stop->cause == STOP_OTHER ? PTRACE_LISTEN : PTRACE_CONT;

    if (deliver && stop->cause == STOP_NEW_CODE &&
        GPOINTER_TO_INT(g_hash_table_lookup(tracer->own_signals, tid)) == deliver) {
        g_hash_table_remove(tracer->own_signals, tid);
        deliver = 0;
    }
    if (!tracer->is_holding) {
        resume = PTRACE_DETACH;
        forget(tracer, stop->tid);
    }
    ptrace(resume, stop->tid, 0, deliver);
}

static gboolean interrupt_fails(void *tid, void *value G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    return ptrace(PTRACE_INTERRUPT, GPOINTER_TO_INT(tid), 0, 0) != 0;
}

void tracer_let_go(struct tracer *tracer)
{
    if (tracer->is_holding)
        g_hash_table_foreach_remove(tracer->threads, interrupt_fails, NULL);
    tracer->is_holding = false;
}
