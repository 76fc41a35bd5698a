/* The one loop: its state, and its steps from the innermost outwards. Only these drain events. */
#pragma once

#include "collect/collect.h"
#include "collect/events.h"
#include "collect/pace.h"
#include "collect/targets.h"

struct run {
    struct parts parts;
    struct events *events;
    struct inheritance inheritance;
    struct launch launch;
    int signals;
    int observer_fd;
    bool started;
    gint64 started_at;
    gint64 woke_at;
    struct pace pace;
    guint used_names; /* for release_unused() */
    bool covers_something;
    bool command_is_loaded;
    gint64 own_cpu_at_start;
    bool must_save;
    bool was_terminated;
};

/* ---- poll.c: reading the counters ---- */

gint64 own_cpu_ns(void);
/* Returns the time spent on rows that are new or final. */
gint64 read_rows(struct run *run, bool only_touched);
void step_throttle(struct run *run, enum occasion occasion);
/* Brings the whole profile up to date. Returns the time spent on what every poll does again. */
gint64 poll_counters(struct run *run, bool last);
void poll_as_due(struct run *run, gint64 now, bool will_be_shown);

/* ---- keep_up.c: scanning new code, and serving the threads that are held for that ---- */

/* Scans only the images that are waiting now, so that a storm of processes cannot keep us here. */
void catch_up(struct run *run);
void start_profiling(struct run *run);
void stop_holding(const struct parts *parts);
void serve_held_threads(struct run *run);

/* ---- wait.c ---- */

/* `wait_us` is how long we meant to sleep. Returns whether we were told to stop. */
bool take_signals(struct run *run, gint64 wait_us);
/* Until the targets or the time are over. Returns whether a signal came first. */
bool loop(struct run *run);

/* ---- finish.c ---- */

bool check_probes(const struct run *run, GError **error);
bool finish(struct run *run, bool interrupted, struct outcome *outcome, GError **error);

/* ---- run.c ---- */

/* Creates the parts, and adopts the targets. Call run_end() whatever it returns. */
bool run_begin(struct run *run, const struct request *request, GError **error);
/* Leaves the profile to the caller. */
void run_end(struct run *run);
