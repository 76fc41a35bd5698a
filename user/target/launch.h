/* Starting a command, with the signals, limits and user that it would have had without us. */
#pragma once

#include <signal.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "error.h"

/* What we were started with and have since changed for ourselves. */
struct inheritance {
    sigset_t blocked;
    struct sigaction on_child;
    struct sigaction on_pipe;
    struct rlimit files;
};

struct launch {
    const char *preload; /* a library to put before all others, or NULL; set by the caller */
    pid_t pid;
    int gate;
    int errors;
};

/* Returns a signalfd for the signals that we act on. Also raises our limit on descriptors. */
int take_over_signals(struct inheritance *inheritance);
/* Does what the SIGTSTP that came through that descriptor would have done. */
void suspend_self(void);

/* The user who called sudo. False if we were not started by sudo. */
bool calling_user(uid_t *uid, gid_t *gid);

/* Forks a child that waits for launch_release(), and exits if we die before that. */
bool launch_prepare(struct launch *launch, char *const *argv, bool as_root,
                    const struct inheritance *inheritance, GError **error);
void launch_release(struct launch *launch);
/* Once the child has exited: the errno with which it failed to start the command, or 0. */
int launch_failure(struct launch *launch);
