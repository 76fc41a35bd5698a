/* What a borrowed thread does to load the sampler. Nothing here may use a lock of GLib's. */
#pragma once

#include "lib/sampler/injected/errand.h"
#include "target/borrow.h"

struct cargo {
    const char *file; /* the library */
    size_t file_size;
    uint64_t entry; /* the offset of SAMPLER_RUN_ERRAND in it */
    bool is_musl;
};

/* The first system call that the thread's seccomp filters forbid, or NULL. May alter `errand`. */
const char *errand_forbidden_call(pid_t tid, const struct cargo *cargo, struct errand *errand);
/* For a thread that was taken; gives it back. Returns 0 or an errno, and `errand` as it ended. */
int errand_run(struct borrowed *thread, pid_t tid, const struct cargo *cargo,
               struct errand *errand);
