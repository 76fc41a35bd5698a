/* The native allocators that we know. Each has a folder here, and a line in allocator.c. */
#pragma once

#include "binary/elf/binary.h"

struct function_finder;
struct heap_walker;

/* Each list ends with NULL. Only the name and the marks are needed. */
struct allocator {
    const char *name; /* as in "the program uses NAME" */

    /* How it is recognised. */
    const char *marks[4];      /* functions that only it defines */
    const char *pool_marks[4]; /* functions of a file that takes pools of memory with mmap() */
    const char *library;  /* how the names begin of the libraries that hold it and nothing else */
    const char *hosts[3]; /* globs for the paths of the C libraries that it is a part of */
    bool is_default;      /* nearly every process has it, whether in use or not */
    unsigned trait;       /* the enum process_trait bit that its marks give */

    /* Its functions. The standard ones under each prefix get probes, and count as wrappers. */
    const char *prefixes[3]; /* that it usually puts before "malloc" and the like */
    /* Replaces that default: adds the functions to probe, beside any under the standard names. */
    void (*find_functions)(const struct allocator *self, struct function_finder *finder);
    const char *slow_free; /* a function that only its own frees call, unless they were inlined */
    /* Regular expressions for its frames, where it is linked into another file. */
    const char *wrapper_prefix; /* before a standard name, in place of the prefixes; "" for none */
    const char *wrappers;       /* whole names */

    const struct heap_walker *walker;
};

/* Ends with NULL. Heaps are walked in this order. */
extern const struct allocator *const allocators[];

#define FOR_EACH_ALLOCATOR(each)                                                            \
    for (const struct allocator *const *each##_at = allocators, *each; (each = *each##_at); \
         each##_at++)

const struct allocator *default_allocator(void);
/* Whether the file has one of the allocator's marks. */
bool allocator_is_in(const struct allocator *allocator, struct binary *binary);
bool allocator_has_pools(struct binary *binary);
/* Whether the file of this name holds an allocator and nothing else. */
bool is_allocator_library(const char *name);
/* The enum process_trait bits that the allocators in the file give a process. */
unsigned allocator_traits(struct binary *binary);
/* Whether a frame is inside an allocator. `function` is demangled. */
bool is_allocator_frame(const char *module, const char *function);
