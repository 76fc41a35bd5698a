/* Planting probes and taking them out. */
#pragma once

#include <sys/types.h>

#include "probe/kernel.h"

/* BPF_TRACE_UPROBE_MULTI, which Debian 12's headers lack. */
#define ATTACH_UPROBE_MULTI ((enum bpf_attach_type)48)

/* When a probe runs, among those on one instruction. */
enum turn {
    TURN_LAST = -1,
    TURN_ANY,
    TURN_FIRST
};

struct probe {
    const struct bpf_code *code;
    const char *program;
    bool on_return;
    enum turn turn;
    uint64_t offset;    /* in the file */
    uint64_t semaphore; /* a static probe's, as an offset in the file; or 0 */
    union cookie cookie;
};

/* Whom the probes are for. */
struct scope {
    pid_t pid;    /* 0: every process that maps the file */
    pid_t anchor; /* a live thread of it */
    uint8_t epoch;
};

GArray *links_new(void);
/*
 * Plants `probes` in the file open at `fd`, and appends the links' descriptors to `links`.
 * It is no failure if the process is gone.
 */
bool links_attach(struct kernel *kernel, const GArray *probes, int fd, struct scope scope,
                  GArray *links, GError **error);
bool uses_multi_links(const struct kernel *kernel, struct scope scope);

/* Closing a link takes up to a tenth of a second, so other threads do it. Frees `links`. */
void links_close(GArray *links);
bool links_are_closed(void);
void links_wait_until_closed(void);

struct multi_link {
    int program;
    const char *path;
    const uint64_t *offsets;
    const uint64_t *semaphores;
    const uint64_t *cookies;
    uint32_t count;
    bool on_return;
    pid_t pid;
};

int create_multi_link(const struct multi_link *link);
