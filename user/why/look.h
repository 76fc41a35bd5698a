/* One snapshot of an investigation, with a row for all memory that the processes use. */
#pragma once

#include "snapshot/snapshot.h"
#include "why/evidence.h"

#define SIZE_CLASSES 64

/* What all processes have under one holder. */
struct held {
    int64_t resident, live, tasks;
    int64_t by_size[SIZE_CLASSES]; /* resident */
};

/* Holders and places are strings of g_intern_string(), so that looks can be compared. */
struct held_by_process {
    pid_t pid;
    const char *holder;
    int64_t resident;
};

struct look {
    gint64 began, ended;
    GHashTable *holders;   /* holder -> struct held */
    GArray *by_process;    /* struct held_by_process */
    GHashTable *processes; /* PID -> its resident bytes */
    GArray *waits;         /* struct task_wait, of all processes together */
    const char *task_type; /* or NULL */
    int64_t pool_bytes;    /* in use, in runtimes' own pools */
    int64_t threads, trimmable_bytes;
    bool has_run; /* any process, meanwhile */
    const char *trim_call;
    /* Only the latest look keeps these two. */
    struct profile *profile;
    GArray *evidence; /* struct evidence */
};

/* `request` needs no inspector. NULL on failure. */
struct look *look_take(struct snapshot_request request, const struct observations *seen,
                       GError **error);
void look_drop_profile(struct look *look);
void look_free(void *look);

int64_t look_resident(const struct look *look);
/* The bytes that may have the wrong holder, as they moved meanwhile. `before` may be NULL. */
int64_t look_doubt(const struct look *look, const struct look *before);
/* Never NULL. */
const struct held *look_held(const struct look *look, const char *holder);
/* How many tasks wait at that place. */
int64_t look_waiting(const struct look *look, const struct task_wait *place);
