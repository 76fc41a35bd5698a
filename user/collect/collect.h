/* One profiling run, from loading the probes to a finished profile. */
#pragma once

#include "collect/inspect.h"
#include "probe/kernel.h"
#include "profile/profile.h"

struct session;

/* Whoever shows or serves the profile while it grows. Any function may be NULL. */
struct observer {
    void *data;
    /* A step that may be long, before profiling starts; NULL when it is over. */
    void (*on_progress)(void *data, const char *step, const char *object);
    /* Once every probe is live. Returns a descriptor to wait on, or -1. */
    int (*on_start)(void *data);
    /* When that descriptor is readable. Returns whether to stop profiling. */
    bool (*on_wake)(void *data, struct session *session);
};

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
    GPtrArray *regions;   /* function names; may be NULL */
    double max_overhead;  /* in percent; 0: no budget */
    guint64 sample_bytes; /* 0: no sampling */

    struct observer observer;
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
/* For an observer: the profile as of now. It may change once on_wake() has returned. */
const struct profile *collect_refresh(struct session *session);
