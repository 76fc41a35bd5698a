/* A process image, from a fork or exec to the next exec or the exit, and the files it runs. */
#pragma once

#include <sys/types.h>

#include "abi.h"
#include "binary/binary.h"

/* One version of one file, however many processes map it and under whatever paths. */
struct module {
    uint32_t id;
    struct module_key key;
    const char *name;      /* interned */
    const char *path;      /* likewise */
    const char *build_id;  /* likewise; or NULL */
    struct binary *binary; /* NULL if it could not be opened or is no ELF file */
    bool opened;
    bool is_go;
    GArray *probes;        /* struct probe; NULL until the runtimes have been asked */
    bool counts_something; /* it has a probe besides the loader's */
    bool forbids_returns;  /* in any process that maps it */
    bool starts_later;     /* it allocates nothing until its process has loaded another file */
    int users;
    gint64 last_used;
    GHashTable *names; /* offset -> GPtrArray of struct frame */
    /* A runtime's own, freed with g_free(). */
    void *runtime_data[ORIGIN_COUNT];
};

struct mapping {
    struct range range;
    uint64_t offset;
    uint64_t bias; /* an address in the process less the same address in the file */
    struct module *module;
};

struct image {
    uint32_t id;
    pid_t pid;
    pid_t parent;
    pid_t thread; /* one that was alive when we last looked, to read /proc and memory through */
    pid_t exiting_thread;
    char *comm;
    char *cgroup;
    GArray *mappings; /* struct mapping */
    struct profile_process *record;
    bool named_by_user;
    bool preexisting;
    bool stale;        /* its mappings may have changed */
    bool unseen;       /* we have not read its mappings since its exec */
    bool wants_probes; /* set by a runtime's on_event() that appended to a module's probes */
    bool loader_ran;
    bool slipped; /* it loaded a file with no signal free by which to hold it */
    bool saw_last_poll;
    bool borrows_memory;
    bool without_returns; /* it has no return probe, so its native frees are not followed */
    bool ignored;
    bool covered;
    bool ended;
    bool settled; /* it ended before the current poll began, so its rows are final */
    void *runtime_data[ORIGIN_COUNT];
};

struct image *image_new(uint32_t id, pid_t pid, const char *comm);
/* Takes over a reference to `mappings`, which images share and so must not change. */
void image_set_mappings(struct image *image, GArray *mappings);
bool image_read(const struct image *image, uint64_t address, void *to, size_t size);
void image_free(struct image *image);
