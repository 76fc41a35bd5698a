/* What a thread's seccomp filters would do to a system call, found out without making it. */
#pragma once

#include <linux/filter.h>

#include "containers.h"

/* From best to worst. */
enum seccomp_verdict {
    SECCOMP_ALLOWS,
    SECCOMP_FAILS, /* the call returns an error */
    SECCOMP_HARMS, /* it kills, signals or asks a supervisor; or it is not known what it does */
};

struct system_call {
    long number;
    uint32_t known; /* a bit for each argument; the verdict is the worst over the others */
    uint64_t arguments[6];
};

enum seccomp_verdict seccomp_run(const struct sock_filter *program, size_t length,
                                 const struct system_call *call);
/* Over all of `filters`, each a GBytes of its instructions. */
enum seccomp_verdict seccomp_judge(const GPtrArray *filters, const struct system_call *call);
