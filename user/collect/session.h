/* The state of a run, shared by the files of this folder alone. */
#pragma once

#include "collect/collect.h"
#include "collect/extrapolation.h"
#include "collect/switching.h"
#include "probe/trial.h"
#include "runtime/runtime.h"
#include "target/launch.h"
#include "target/procfs.h"
#include "target/tracer.h"

struct active_runtime {
    const struct runtime *is;
    void *state;
};

#define FOR_EACH_RUNTIME(runtime, session, hook)                                       \
    for (struct active_runtime *runtime = (session)->runtimes; runtime->is; runtime++) \
        if (runtime->is->hook)

struct session {
    const struct request *request;
    struct kernel *kernel;
    struct profile *profile;
    struct runtime_host host;
    struct active_runtime runtimes[ORIGIN_COUNT + 1];
    struct trial trial;
    GError *failure; /* what keeps us from starting */
    bool started;
    gint64 started_at;
    int observer_fd;

    /* modules.c */
    GHashTable *modules;    /* id -> struct module */
    GHashTable *module_ids; /* what stat() says of a file -> id */

    /* images.c */
    struct ring_buffer *events;
    GHashTable *images;  /* id -> struct image, until its last rows are read */
    GHashTable *running; /* pid -> struct image */
    GPtrArray *stale;    /* ids */
    uint64_t events_lost;
    int targets_running;
    int64_t late_images;
    int64_t unseen_images;
    bool saw_allocator;
    bool command_is_loaded;

    /* planting.c */
    GHashTable *plantings; /* pid, or 0 for everyone -> struct planting */
    int file_watcher;

    /* bursts.c; NULL without --max-overhead */
    struct bursts *bursts;
    struct switchboard *board;
    struct extrapolation *extrapolation;

    /* rows.c */
    GHashTable *samples; /* row id -> struct sample, or NULL if it is not reported */
    int64_t dead_blocks;
    gint64 next_sweep;
    bool dropped_rows;

    /* command.c */
    struct inheritance inheritance;
    struct launch launch;
    struct tracer tracer;
};

/* modules.c: the files that targets run. */
void modules_init(struct session *session);
struct module *module_by_id(const struct session *session, uint32_t id);
struct module *module_of_mapping(struct session *session, const struct image *image,
                                 const struct mapped_file *file);
void module_announced(struct session *session, const struct module_event *event);
const GArray *module_probes(struct session *session, struct module *module);
/* A new array: its probes in a process that can have no return probe. */
GArray *module_entry_probes(struct session *session, struct module *module);
void modules_drop_idle(struct session *session);

/* images.c: the life of processes. */
bool images_init(struct session *session, GError **error);
struct image *image_adopt(struct session *session, pid_t pid);
struct image *image_of_row(struct session *session, const struct row *row);
void image_mark_stale(struct session *session, struct image *image);
void image_mark_late(struct session *session, struct image *image);
void image_release(struct session *session, struct image *image);
void images_read_events(struct session *session);
/* Reads events, then brings the probes of every stale image up to date. */
void images_catch_up(struct session *session);

/* survey.c: looking at one process. */
void image_describe(struct session *session, struct image *image);
/* Gives the probes its first `count` mappings. */
void image_publish_layout(struct session *session, const struct image *image, guint count);
void image_survey(struct session *session, struct image *image);

/* planting.c: which probes are where. */
void planting_init(struct session *session);
/* Returns whether it planted anything. */
bool plant(struct session *session, struct image *image);
/* Takes out the probes of one heat, and may put them in anew. Returns how many close slowly. */
guint planting_switch(struct session *session, enum heat heat, bool in);
void planting_lose_anchor(struct session *session, struct image *image, pid_t tid);
void planting_after_exec(struct session *session, pid_t pid);
void unplant_process(struct session *session, pid_t pid);
void unplant_file(struct session *session, const struct module *module);
void unplant_changed_files(struct session *session);

/* rows.c: from the kernel's counters to samples. */
/* Returns the microseconds spent on what every poll has to do again. */
gint64 rows_poll(struct session *session, bool last);
/* For when its native blocks stop being followed. */
void rows_forget_frees(struct session *session, const struct image *image);
/* Just the counters; perhaps only of the rows that this burst has added to. */
void rows_read(struct session *session, bool only_touched);

/* bursts.c: when the probes are in. Without --max-overhead these do nothing. */
bool bursts_start(struct session *session, GError **error);
void bursts_put_first_in(struct session *session);
/* When bursts_step() is due, unless an event comes first. */
gint64 bursts_deadline(const struct session *session);
void bursts_step(struct session *session);
/* For long work to call now and then: takes out sites that have turned hot in a pause. */
void bursts_watch(struct session *session);
/* Ends the weighed part of a burst, and reads the meters. */
void bursts_settle(struct session *session, bool last);
void bursts_free(struct bursts *bursts);

/* timeline.c */
void note_moment(struct session *session, bool last);

/* inspect.c */
void inspect_modules(struct session *session);

/* quality.c */
void note_cost(struct session *session);
void note_estimates(struct session *session);
void note_quality(struct session *session);

/* command.c: a command that we start. */
bool command_start(struct session *session, GError **error);
/* Whether new code waits for its probes. */
bool command_is_held(const struct session *session);
void command_let_go(struct session *session, bool may_be_exiting);

/* collect.c */
void announce_start(struct session *session);
void show_progress(const struct session *session, const char *step, const char *object);
