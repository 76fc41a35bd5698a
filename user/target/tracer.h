/*
 * Holds a command that we started, and its descendants, wherever new code is about to run.
 * It writes nothing into them, and the kernel lets them go on as they were if we die.
 */
#pragma once

#include <sys/types.h>

#include "error.h"

enum stop_cause {
    STOP_OTHER,    /* a signal of the program's own, or job control */
    STOP_NEW_CODE, /* a fork, an exec, a new thread, or perhaps a probe's signal */
    STOP_THREAD_EXIT,
    STOP_PROCESS_EXIT,
};

struct stop {
    pid_t tid;
    enum stop_cause cause;
    int status;
};

/* It does nothing until tracer_start(). */
struct tracer *tracer_new(void);
void tracer_free(struct tracer *tracer);
/* With `follow`, exits are held in any case. */
bool tracer_start(struct tracer *tracer, pid_t command, bool follow, bool holds_exit,
                  GError **error);
/* Traces a running thread of the command's, unless it is traced already or nothing is held. */
void tracer_take(struct tracer *tracer, pid_t tid);
/* Whether the threads that it creates are traced from their start, which makes that slow. */
void tracer_follow_threads(const struct tracer *tracer, const struct stop *stop, bool follow);
bool tracer_is_holding(const struct tracer *tracer);
guint tracer_thread_count(const struct tracer *tracer);
/* As a shell would give it; -1 until the command has ended. */
int tracer_command_status(const struct tracer *tracer);

/* After SIGCHLD, call it until it returns false, and resume each thread that it gives. */
bool tracer_next_stop(struct tracer *tracer, struct stop *stop);
void tracer_resume(struct tracer *tracer, const struct stop *stop);
/* A probe sent this signal to stop the thread, so tracer_resume() must not deliver it. */
void tracer_expect_signal(struct tracer *tracer, pid_t tid, int signal);
/* Detaches from each thread at its next stop, which this brings about. */
void tracer_let_go(struct tracer *tracer);
