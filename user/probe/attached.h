/* What attachments.c keeps, and windows.c adds to for a while. */
#pragma once

#include "probe/attachments.h"

/* A uprobe belongs to an inode, whatever is written to it later. */
struct attached_file {
    char *name;
    GArray *links;
    GArray *window;      /* links of code that is left out otherwise; or NULL */
    GArray *slow_window; /* the probe of each, if they close one after another; or NULL */
    int watch;
    guint count;               /* how many of the module's probes */
    GSList *refused;           /* struct bpf_code, whose probes it goes without */
    struct switched *switched; /* in bursts: all but the loader's; else NULL */
};

/* The probes of one process, which outlast an exec, or those of EVERY_PROCESS. */
struct attachment {
    struct scope scope;
    bool lost_thread;
    bool is_outdated; /* other code is left out than when its files were attached */
    bool without_returns;
    bool has_shadow_stack;
    GHashTable *files; /* inode -> struct attached_file */
};

struct attachments {
    struct processes *processes;
    struct quality *quality;
    bool system_wide, in_bursts, started;
    struct switch_state state;
    GHashTable *by_pid;  /* struct attachment */
    GPtrArray *left_out; /* struct bpf_code */
    int watcher;
    GError *refusal; /* the first */
    bool counts_something;
};

static inline struct attachment *attachment_of(const struct attachments *all, pid_t pid)
{
    return g_hash_table_lookup(all->by_pid, GINT_TO_POINTER(pid));
}

static inline bool is_possible(const struct probe *probe, const struct attachment *attachment,
                               const struct attached_file *file)
{
    return !(probe->on_return && attachment->without_returns) &&
           !(probe->on_call && attachment->has_shadow_stack) &&
           !(file->refused && g_slist_find(file->refused, probe->program.code));
}
