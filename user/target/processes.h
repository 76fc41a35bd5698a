/* The table of process images, and each one's state. It talks to neither the kernel nor /proc. */
#pragma once

#include "profile/profile.h"
#include "target/image.h"

struct process_counts {
    guint running;
    guint ended; /* and not yet removed */
    int requested_running;
    int64_t late;      /* images that ran for a moment without their probes */
    int64_t unscanned; /* images that began with an exec, and ended with no scan and no row */
};

/* `comm` and `cgroup`, if not NULL, choose the images that are not ignored. */
struct processes *processes_new(struct profile *profile, const char *comm, const char *cgroup);
void processes_free(struct processes *table);

struct image *processes_find(const struct processes *table, uint32_t id);
struct image *processes_find_running(const struct processes *table, pid_t pid);
/* Whether the image has come and gone, and is not merely still to be announced. */
bool processes_has_removed(const struct processes *table, uint32_t id);
/* A new array. */
GPtrArray *processes_list(const struct processes *table);
struct process_counts processes_counts(const struct processes *table);

/*
 * Adds an image, unless it is known, and queues it for a scan. `from` is its parent after a fork;
 * otherwise the image that it replaces, which ends; or NULL.
 */
struct image *processes_begin(struct processes *table, uint32_t id, pid_t pid, const char *comm,
                              enum image_start start, struct image *from);
/* The image of a row. If its events were lost, it is added as one that has ended. */
struct image *processes_of_row(struct processes *table, const struct row *row);
/* Does nothing if the image is that far already. */
void processes_advance(struct image *image, enum image_state state);
/* The process has exited. Returns false if that is no news, or its PID is another's by now. */
bool processes_exit(struct processes *table, struct image *image, const char *last_comm);
void processes_remove(struct processes *table, struct image *image);

void processes_mark_requested(struct processes *table, struct image *image);
void processes_mark_late(struct processes *table, struct image *image);
/* Takes over `cgroup`, which may be NULL for no change. Returns whether --cgroup allows it. */
bool processes_set_cgroup(struct processes *table, struct image *image, char *cgroup);

void processes_queue_scan(struct processes *table, struct image *image);
/* One that does not rely on the scan before it. */
void processes_queue_whole_scan(struct processes *table, struct image *image);
guint processes_queue_length(const struct processes *table);
/* Takes the first off the queue. NULL if that one has ended meanwhile. */
struct image *processes_dequeue(struct processes *table);
