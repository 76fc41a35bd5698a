/* BPF links: each attaches a program to one or more sites in a file. */
#pragma once

#include <sys/types.h>

#include "probe/closing.h"
#include "probe/kernel.h"

/* When a probe runs, among those on one instruction. */
enum run_order {
    RUN_LAST = -1,
    RUN_ANY,
    RUN_FIRST
};

/* In a run that is exact until its first pause, the part for which a probe is attached. */
enum phase {
    PHASE_ANY,
    PHASE_EXACT,
    PHASE_BURSTS
};

#define MOST_TRAFFIC 2

struct probe {
    struct program program;
    const char *on_return; /* for a return probe, the function that needs it; else NULL */
    bool on_call;          /* the instruction is a call */
    uint8_t traffic;       /* the higher, the more often most programs hit it */
    enum run_order order;
    uint64_t offset;    /* in the file */
    uint64_t semaphore; /* a static probe's, as an offset in the file; or 0 */
    union cookie cookie;
    enum phase phase;
};

/* Whom the probes are for. */
struct scope {
    pid_t pid;    /* 0: every process that maps the file */
    pid_t thread; /* a live thread of it */
    uint8_t epoch;
};

/* Of the probes that a process would get for a while. */
struct window_size {
    guint probes;
    bool closes_slowly; /* each probe has a link of its own, and those close one after another */
};

GArray *links_new(void);
/*
 * Attaches `probes` to the file open at `fd`, and appends the links' descriptors to `links`.
 * It is no failure if the process is gone.
 */
bool links_attach(struct kernel *kernel, const GArray *probes, int fd, struct scope scope,
                  GArray *links, GError **error);
/* Likewise, but returns the code whose probe failed, or NULL. */
const struct bpf_code *links_attach_or_blame(struct kernel *kernel, const GArray *probes, int fd,
                                             struct scope scope, GArray *links, GError **error);
/* Into the order of their links, where each probe gets its own. */
void links_sort_probes(GArray *probes);
bool uses_multi_links(const struct kernel *kernel, struct scope scope);
