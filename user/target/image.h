/* A process image: one process, from a fork or exec to the next exec or the exit. */
#pragma once

#include <sys/types.h>

#include "binary/cache.h"

struct mapping {
    struct range range;
    uint64_t offset;
    uint64_t bias; /* an address in the process less the same address in the file */
    struct module *module;
};

/* An image only moves down this list, and may skip states. */
enum image_state {
    IMAGE_NEW, /* its mappings have not been read */
    IMAGE_RUNNING,
    IMAGE_EXITING, /* it was held at its exit, and the sources have had their last look at it */
    IMAGE_ENDED,   /* its rows may still be changing */
    IMAGE_FINAL,   /* it ended before this poll began, which reads its rows and then removes it */
};

enum image_start {
    START_ADOPTED, /* it was running before we came */
    START_FORK,
    START_VFORK, /* it runs in another's memory or, as our command does, in a copy of ours */
    START_EXEC,
    START_UNKNOWN, /* the event was lost */
};

enum coverage {
    COVERAGE_UNKNOWN,
    COVERAGE_NONE,
    COVERAGE_SOME /* a source measures something in it */
};

/* When its dynamic loader last changed the mappings. */
enum last_load {
    LOAD_NONE,
    LOAD_HELD,
    LOAD_NOT_HELD
};

struct image {
    /* Only target/processes.c changes these. */
    uint32_t id;
    pid_t pid;
    pid_t parent;
    enum image_state state;
    enum image_start start;
    bool needs_scan;   /* its mappings or their probes may have changed */
    bool is_requested; /* by -p, or as the command */
    bool is_ignored;   /* by --comm or --cgroup */
    char *comm;
    char *cgroup; /* the text of /proc/PID/cgroup, or NULL */
    struct profile_process *record;

    pid_t thread; /* one that was alive when we last looked, to read /proc and memory through */
    pid_t exiting_thread;
    GArray *mappings;    /* struct mapping */
    uint32_t code_pages; /* as the kernel counted them then; or 0 */
    bool is_partly_scanned;
    bool has_foreign_code; /* in a file that is no ELF file for our processor */
    uint64_t loads;        /* the last value of process.loads that was announced */
    enum coverage coverage;
    enum last_load last_load;
    bool without_returns; /* return probes would harm it */
    bool has_shadow_stack;
    pid_t debugger;                  /* the last that was seen to trace it */
    void *source_data[ORIGIN_COUNT]; /* each known only to its source */
};

static inline const struct mapping *image_mapping(const struct image *image, guint index)
{
    return &g_array_index(image->mappings, struct mapping, index);
}

struct image *image_new(uint32_t id, pid_t pid, const char *comm);
/* Takes over a reference to `mappings`, which images share and so must not change. */
void image_set_mappings(struct image *image, GArray *mappings);
bool image_has_ended(const struct image *image);
bool image_is_dynamic(const struct image *image);
bool image_uses_musl(const struct image *image);
/* Whether each of its threads asks to be traced before it forks or execs. */
bool image_announces_spawns(const struct image *image);
bool image_read(const struct image *image, uint64_t address, void *to, size_t size);
void image_free(struct image *image);
