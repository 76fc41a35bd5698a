/* One profiling run, from loading the probes to a finished profile. */
#pragma once

#include "collect/inspect.h"
#include "probe/kernel.h"
#include "profile/profile.h"

struct request {
    /* Exactly one of these three. */
    GArray *pids;
    char **command;
    bool all;

    bool follow;
    bool frees;
    bool force_frees;
    bool gc_only;
    bool as_root;
    bool by_thread;
    bool by_size;
    unsigned runtimes; /* a bit for each enum origin */
    const char *comm;
    const char *cgroup;
    gint64 duration_us; /* 0: no limit */
    gint64 interval_us;
    struct capacity capacity;
    guint max_rows;

    file_visitor *only_inspect;
    void (*on_interval)(const struct profile *profile, void *data);
    void *data;
};

struct outcome {
    struct profile *profile;
    guint warnings_said; /* the first so many are on stderr already */
    int command_status;
};

/* Probes may still be closing when this returns: call links_wait_until_closed() before exit. */
bool collect(const struct request *request, struct outcome *outcome, GError **error);
