/* What this machine allows. Each check names the fix when it fails. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "error.h"

/* BPF_TRACE_UPROBE_MULTI, which Debian 12's headers lack. */
#define ATTACH_UPROBE_MULTI ((enum bpf_attach_type)48)

bool check_btf(GError **error);
bool check_uprobes(GError **error);
/* That /proc shows our own PID namespace. */
bool check_proc(GError **error);

/* A new string: why the kernel did not take a BPF object, and what to do about it. */
char *explain_refusal(int cause);
/* The perf event type of uprobes, or -1. */
int uprobe_event_type(void);
/* Whether multi-links exist and their PID filter covers every thread of a process. */
bool has_sound_multi_links(void);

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
/* Its log, and the verifier's, is printed only under ALLOCPROF_DEBUG. */
void quieten_libbpf(void);
