/* What allocprof asks of a thread that it has borrowed. Like sites.h, this never changes. */
#pragma once

#include <stdint.h>

/* void (struct errand *). It runs from a plain copy of the library's file. */
#define SAMPLER_RUN_ERRAND allocprof_sample2_run_errand
/* void (void): hooks whatever the process has loaded by now. */
#define SAMPLER_HOOK allocprof_sample2_hook

/* Addresses are the target's. */
struct errand {
    uint64_t hook; /* SAMPLER_HOOK; 0 if the library must be loaded first */
    uint64_t dlopen, dlsym, dlerror, syscall, errno_location;
    uint64_t file, file_size; /* the copy, for a memfd; the size is 0 if none may be made */
    char hook_name[32];
    char memfd_name[32];
    char descriptor_path[64]; /* all but the number */
    char path[4096];          /* to try first; may be empty */

    /* The outcome. `hook` is still 0 after a failure. */
    int32_t memfd_errno;
    char loader_error[256];
};
