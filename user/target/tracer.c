#include "target/tracer.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

/* So that a storm of signals cannot keep us from our timers. SIGCHLD is raised for the rest. */
#define STOPS_AT_A_TIME 256

bool tracer_start(struct tracer *tracer, pid_t command, bool follow, struct tracer_client client,
                  GError **error)
{
    long options = PTRACE_O_TRACEEXEC;

    if (follow)
        options |=
            PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXIT;
    *tracer = (struct tracer){.client = client, .command = command};
    tracer->threads = g_hash_table_new(NULL, NULL);
    tracer->own_signals = g_hash_table_new(NULL, NULL);
    if (ptrace(PTRACE_SEIZE, command, 0, options))
        return fail(error,
                    "cannot hold the command while probes go in (ptrace: %s); start it yourself "
                    "and use -p",
                    g_strerror(errno));
    g_hash_table_add(tracer->threads, GINT_TO_POINTER(command));
    return true;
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

/* What the thread should get of the signal that it stopped for. */
static int signal_to_deliver(struct tracer *tracer, pid_t tid, int signal)
{
    siginfo_t info;

    if ((signal != SIGURG && signal != SIGWINCH && signal != SIGCHLD) ||
        ptrace(PTRACE_GETSIGINFO, tid, 0, &info) || info.si_code != SI_KERNEL)
        return signal;
    tracer->client.held(tracer->client.data);
    if (GPOINTER_TO_INT(g_hash_table_lookup(tracer->own_signals, GINT_TO_POINTER(tid))) != signal)
        return signal;
    g_hash_table_remove(tracer->own_signals, GINT_TO_POINTER(tid));
    return 0;
}

static bool is_in_thread_exit(pid_t tid)
{
    return ptrace(PTRACE_PEEKUSER, tid, offsetof(struct user_regs_struct, orig_rax), 0) == SYS_exit;
}

static void handle_stop(struct tracer *tracer, pid_t tid, int status)
{
    int event = status >> 8, signal = status & 0xff;
    enum __ptrace_request resume = PTRACE_CONT;
    unsigned long former_tid;
    long deliver = 0;

    /* A thread that execs takes the main thread's id, and obeys only once its stop is taken. */
    if (event == PTRACE_EVENT_EXEC)
        waitid(P_PID, tid, &(siginfo_t){0}, WSTOPPED | WNOHANG | __WALL);
    if (event == PTRACE_EVENT_EXEC && ptrace(PTRACE_GETEVENTMSG, tid, 0, &former_tid) == 0)
        forget(tracer, (pid_t)former_tid);
    g_hash_table_add(tracer->threads, GINT_TO_POINTER(tid));

    if (event == 0)
        deliver = signal_to_deliver(tracer, tid, signal);
    else if (event == PTRACE_EVENT_EXIT)
        tracer->client.exiting(tracer->client.data, tid, is_in_thread_exit(tid));
    else if (event == PTRACE_EVENT_STOP && signal != SIGTRAP)
        resume = PTRACE_LISTEN; /* job control: it stays stopped until SIGCONT */
    else
        tracer->client.held(tracer->client.data);

    if (tracer->letting_go) {
        resume = PTRACE_DETACH;
        forget(tracer, tid);
    }
    ptrace(resume, tid, 0, deliver);
}

void tracer_poll(struct tracer *tracer)
{
    for (int i = 0; i < STOPS_AT_A_TIME; i++) {
        siginfo_t info = {0};

        /* Taking the stop off the queue would lose its signal if we died before passing it on. */
        if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) || !info.si_pid)
            return;
        if (info.si_code == CLD_TRAPPED) {
            handle_stop(tracer, info.si_pid, info.si_status);
            continue;
        }
        waitpid(info.si_pid, NULL, __WALL);
        forget(tracer, info.si_pid);
        if (info.si_pid == tracer->command) {
            tracer->command_ended = true;
            tracer->command_status = info.si_status + (info.si_code == CLD_EXITED ? 0 : 128);
        }
    }
    raise(SIGCHLD);
}

static gboolean interrupt_fails(void *tid, void *value G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    return ptrace(PTRACE_INTERRUPT, GPOINTER_TO_INT(tid), 0, 0) != 0;
}

void tracer_let_go(struct tracer *tracer)
{
    if (!tracer->letting_go)
        g_hash_table_foreach_remove(tracer->threads, interrupt_fails, NULL);
    tracer->letting_go = true;
}

void tracer_release(struct tracer *tracer)
{
    g_clear_pointer(&tracer->threads, g_hash_table_unref);
    g_clear_pointer(&tracer->own_signals, g_hash_table_unref);
}
