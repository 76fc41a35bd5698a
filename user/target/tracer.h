/*
 * Holds a command that we started, and its descendants, wherever new code is about to run.
 * It writes nothing into them, and the kernel lets them go on as they were if we die.
 */
#pragma once

#include <sys/types.h>

#include "error.h"

struct tracer_client {
    void *data;
    /* A thread is held; it goes on when this returns. */
    void (*held)(void *data);
    /* Likewise, as it exits: `alone` unless it is taking its whole process with it. */
    void (*exiting)(void *data, pid_t tid, bool alone);
};

struct tracer {
    struct tracer_client client;
    pid_t command;
    bool command_ended;
    int command_status; /* as a shell would give it */
    bool letting_go;
    GHashTable *threads;
    GHashTable *own_signals; /* thread -> the signal that a probe sent it */
};

bool tracer_start(struct tracer *tracer, pid_t command, bool follow, struct tracer_client client,
                  GError **error);
void tracer_expect_signal(struct tracer *tracer, pid_t tid, int signal);
/* Deals with whatever has stopped or ended. Call it after SIGCHLD. */
void tracer_poll(struct tracer *tracer);
/* Detaches from each thread at its next stop, which this brings about. */
void tracer_let_go(struct tracer *tracer);
void tracer_release(struct tracer *tracer);
