/* A thread that opens the windows in which busy Pythons are sampled. */
#pragma once

#include "containers.h"
#include "lib/sampler/python_link.h"

struct windows;

/* Addresses in one process. */
struct window_target {
    int memory;    /* its /proc/PID/mem, which cannot reach a program that it runs later */
    uint64_t link; /* the struct python_link */
    uint64_t slot; /* the object allocator */
    struct python_allocator pymalloc, thunks;
};

struct windows *windows_new(uint64_t mean);
/* Leaves every target's hooks in, to clean up and go as allocprof does. */
void windows_free(struct windows *windows);

/* Takes over the descriptor, and has the hooks go in at the target's next allocation. */
void windows_add(struct windows *windows, uint32_t image, const struct window_target *target);
void windows_remove(struct windows *windows, uint32_t image);
