/* The figures of garbage collectors. */
#pragma once

#include "containers.h"

struct profile;

#define NOT_MEASURED (-1)

/* What one generation of one collector did during the profile. */
struct gc_figures {
    int pid;
    int64_t interpreter;
    int generation;
    bool has_ended; /* nothing points to it any more */
    /* Each may be NOT_MEASURED, as it is at first. */
    int64_t collections;
    int64_t collected;
    int64_t uncollectable;
    int64_t pause_ns;
    int64_t longest_pause_ns;
    GArray *heap_bytes; /* int64_t: the heap's size after each collection; may be empty */
};

struct gc_figures *profile_add_gc(struct profile *profile, int pid, int64_t interpreter,
                                  int generation);
void gc_figures_free(void *figures);
