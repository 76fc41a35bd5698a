/* The heaps that a runtime's collector manages, whose objects a scan cannot list. */
#pragma once

#include "profile/profile.h"

struct collected_heap {
    enum area area;    /* whose name is also the heap's in JSON */
    const char *title; /* such as "the JVM's heap" */
};

extern const struct collected_heap go_heap, julia_heap, java_heap, v8_heap;

/* NULL if no heap has that name. */
const struct collected_heap *collected_heap_named(const char *name);
/* A new string: the runtime's own tool that lists the heap of the process, as a noun phrase.
 * `pid` is 0 if the process has ended. */
char *collected_heap_lister(const struct collected_heap *heap, int pid);
