/* What /proc says of a process. It may be gone at any moment; then there is no answer. */
#pragma once

#include <sys/types.h>

#include "containers.h"

/* The content of /proc/PID/NAME, or NULL. */
char *proc_read(pid_t pid, const char *name);
/* These two return a new descriptor, or -1. */
int proc_open(pid_t pid, const char *name, int flags);
int proc_open_root(pid_t pid);
/* A new path that leads to the file of one of its mappings. */
char *proc_mapping_link(pid_t pid, uint64_t start, uint64_t end);
/* A number from /proc/PID/status, or -1. */
long proc_status(pid_t pid, const char *field);
char *proc_status_text(pid_t pid, const char *field);
/* A variable of the environment that it started with, or NULL. */
char *proc_variable(pid_t pid, const char *name);
char *proc_comm(pid_t pid);
/* In seconds since 1970, or 0. */
gint64 proc_start_time(pid_t pid);
/* Of all its threads, or 0. It may lag by a tick while they run. */
int64_t proc_cpu_ns(pid_t pid);
/* Its control groups, as container.h takes them; or NULL. */
char *proc_cgroups(pid_t pid);
/* A thread other than `except` that runs in user space, the main one if possible; or 0. */
pid_t proc_live_thread(pid_t pid, pid_t except);
/* Those that run in user space, as pid_t. */
GArray *proc_threads(pid_t pid);
bool proc_any_thread_runs(pid_t pid);
/* Every process, as pid_t. */
GArray *proc_list(void);
/* Those of `pid` that are running, each after its parent, as pid_t. */
GArray *proc_descendants(pid_t pid);

struct resident {
    int64_t rss, peak;
    int64_t anonymous; /* resident or swapped */
    int64_t shared;
    int64_t data; /* private writable address space, touched or not */
};

bool proc_resident(pid_t pid, struct resident *resident);
bool proc_read_memory(pid_t pid, uint64_t address, void *to, size_t size);
/* Only where the process itself could write. */
bool proc_write_memory(pid_t pid, uint64_t address, const void *from, size_t size);
/* Appends the places that `path` may have in the lower layers of the overlays that it sees. */
void proc_lower_paths(pid_t pid, const char *path, GPtrArray *paths);
