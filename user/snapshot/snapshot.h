/* What running processes hold now, as a profile whose stacks are paths of references. */
#pragma once

#include "snapshot/scan.h"

/* What is worth keeping from one snapshot to the next. */
struct snapshot_tools {
    struct thread_lister *lister; /* may be NULL */
    struct known_files *known;    /* NULL until the first snapshot */
};

struct snapshot_request {
    const GArray *pids;
    bool children;

    /* For a series of snapshots. */
    struct snapshot_tools *tools;
    bool is_rough; /* this and the next as in a scan's request */
    int64_t trifle_bytes;
    gint64 patience_us; /* until the deadline of all scans; or 0 */
    /* Gets each scan, once its samples are in the profile. */
    void (*inspect)(void *data, const struct scan *scan, struct profile *profile,
                    struct profile_process *process);
    void *data;
};

void snapshot_tools_release(struct snapshot_tools *tools);

/* NULL on failure. */
struct profile *snapshot_take(const struct snapshot_request *request, GError **error);
