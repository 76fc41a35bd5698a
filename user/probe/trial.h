/* Tries probes on a child of our own, to learn what they cost and whether they are safe. */
#pragma once

#include "probe/kernel.h"

struct trial {
    /* Some kernels return through a system call of their own, which seccomp filters refuse. */
    bool returns_kill_under_seccomp;
    double emulated_ns; /* one hit of an empty probe */
    double stepped_ns;
};

/* `is_brief` if the run may be over before its links would have closed. */
bool run_trial(struct kernel *kernel, bool is_brief, struct trial *trial, GError **error);
