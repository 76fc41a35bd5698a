/* What a run is asked to do. */
#pragma once

#include "profile/group.h"
#include "source/source.h"

struct request;

/* How allocations are measured. A run has one mode, chosen from the options. */
struct mode {
    const char *option;                             /* that chooses it; NULL for the exact one */
    const struct source *sources[ORIGIN_COUNT + 1]; /* besides the languages'; ends with NULL */
    enum {
        ONLY_FRAMES,
        ONLY_SAMPLED, /* to name what the sampler picks */
        ONLY_COLLECTORS,
        OBJECTS_AND_COLLECTORS
    } languages;
    bool uses_uprobes;
    /* The library that a command needs, or NULL on failure. May be NULL. */
    const char *(*preload)(GError **error);
    /* What the image is, if this mode cannot see all of it; else NULL. May be NULL. */
    const char *(*why_not_covered)(const struct image *image);
    /* A new clause on what to run on such a process; or NULL. May be NULL. */
    char *(*instead)(const struct request *request, const struct profile_process *process);
    /* The error when no target is covered: before its name, and after it if no gap is known. */
    const char *failure, *failure_ending;
};

extern const struct mode exact_mode, burst_mode, sample_mode, gc_mode, pages_mode;
/* Ends with NULL. */
extern const struct mode *const modes[];

/* A new string: "; " and what to run on a process that the run's mode does not cover, or "". */
char *mode_advice(const struct request *request, const struct profile_process *process);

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
};

struct request {
    /* Exactly one of these three. */
    GArray *pids;
    char **command;
    bool all;

    const struct mode *mode;
    unsigned runtimes; /* a bit for each enum origin, unless --runtime leaves it out */
    bool follow;
    bool children;
    bool frees;
    bool force_frees;
    bool as_root;
    bool by_thread;
    bool by_size;
    bool inject;
    bool pages;         /* beside the mode's sources */
    bool finds_holders; /* and leaks, by a scan of each process at its end or ours */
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
