/* What a language adds to a snapshot: its objects, their references, and its roots. */
#pragma once

#include "graph/trace.h"
#include "profile/profile.h"
#include "target/memory/files.h"
#include "target/memory/ranges.h"

enum code_owner {
    OWNER_SCHEDULER,
    OWNER_LIBRARY,
    OWNER_PROGRAM
};

/* A place where tasks are suspended. Its strings are the graph's. */
struct task_wait {
    const char *region, *file;
    int line;
    enum code_owner owner;
    int64_t count;
};

/* The runtime in one process, during one scan. */
struct runtime_heap {
    /* The scan lends these. */
    struct space *space;
    GArray *files; /* struct loaded_file */
    struct graph *graph;
    GArray *covered;      /* the set of ranges that hold no native root */
    bool has_asked_sizes; /* a profile has listed blocks, without what malloc added to them */

    const struct object_reader *reader; /* NULL if the process has no such runtime */

    /* The reader sets these. */
    const struct loaded_file *file; /* that has the runtime */
    bool is_only_runtime;           /* that file has none of the program's variables */
    const char *problem;            /* why the objects cannot be listed, with advice; or NULL */
    const char *unwalked_allocator; /* set if most objects were in no block that was listed */
    int64_t torn_bytes;             /* that were damaged, or changing */
    GArray *waits;                  /* struct task_wait; the scan lends the array */
};

/* The functions are called in this order. `state` is what open() returned. */
struct object_reader {
    const char *title; /* as in "the objects of TITLE" */
    unsigned trait;    /* enum process_trait */
    enum area area, free_area;
    const char *task_type;

    /* Sets heap->file if the process has the runtime. NULL if it has none, or on a problem. */
    void *(*open)(struct runtime_heap *heap);
    /* Adds the blocks of the runtime's own allocator to the graph. */
    void (*list_blocks)(void *state);
    /* Once native blocks are nodes too: checks that list against the allocator's accounts. */
    void (*check_blocks)(void *state);
    /* Tells which blocks are objects, gives them edges, and adds those that the graph lacks. */
    void (*read_objects)(void *state);
    /* Claims what the language's own roots hold. */
    void (*claim)(void *state, struct trace *trace);
    void (*close)(void *state);
};

/* Asks each language in turn. Sets heap->reader, and returns what that reader's open() did. */
void *object_reader_open(struct runtime_heap *heap);
