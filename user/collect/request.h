/* What a run is asked to do. */
#pragma once

#include "plan/plan.h"
#include "profile/checkpoint.h"
#include "profile/group.h"

struct run;

/* Whoever shows or serves the profile while it grows. Any function may be NULL. */
struct observer {
    void *data;
    /* A step that may be long; NULL when it is over. */
    void (*on_progress)(void *data, const char *step, const char *object);
    /* Once every probe is live. Returns a descriptor to wait on, or -1. */
    int (*on_start)(void *data);
    /* When that descriptor is readable. Returns whether to stop profiling. */
    bool (*on_wake)(void *data, struct run *run);
    const Checkpoints *checkpoints; /* that the observer takes; may be NULL */
};

struct request {
    /* Exactly one of these three. */
    GArray *pids;
    char **command;
    bool all;

    struct plan plan;
    bool follow;
    bool children;
    bool force_frees;
    bool as_root;
    bool by_thread;
    bool by_size;
    bool finds_holders; /* and leaks, by a scan of each process at its end or ours */
    bool warns_of_slowdown;
    const char *comm;
    const char *cgroup;
    gint64 duration_us; /* 0: no limit */
    gint64 interval_us;
    struct capacity capacity;
    guint max_rows;
    GPtrArray *regions; /* function names; may be NULL */

    struct observer observer;
    /* If set, nothing is attached or counted: it gets each file that the PIDs map. */
    void (*only_inspect)(const struct module *module);
    const struct view *view; /* for the warnings that depend on it; may be NULL */
    void (*on_interval)(const struct profile *profile, void *data);
    void (*on_save)(const struct profile *profile, void *data); /* at SIGUSR1 */
    /* Gets the excerpt of each process that the out-of-memory killer takes. May be NULL. */
    void (*on_out_of_memory)(const struct profile *victim, void *data);
    void *data;
};

static inline void show_progress(const struct request *request, const char *step,
                                 const char *object)
{
    if (request->observer.on_progress)
        request->observer.on_progress(request->observer.data, step, object);
}
