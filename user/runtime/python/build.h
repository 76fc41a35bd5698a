/* Identifies a CPython binary and finds where it can be probed. Nothing here needs a process. */
#pragma once

#include "binary/code/sites.h"
#include "runtime/python/layouts.h"

/* How code reaches a global: directly, or at `offset` from an address that `base` gives. */
struct global {
    uint64_t address;
    uint64_t base; /* what a lea names, or an entry of the GOT; 0 if it is reached directly */
    int64_t offset;
};

/* Where the allocators of two domains have their `malloc`. All 0 if they cannot be hooked. */
struct tables {
    uint64_t memory, objects;
    bool has_only_malloc; /* it is built without pymalloc */
};

struct build {
    const struct cpython *cpython; /* its row; may be NULL if there is a problem */
    struct python_build shared;
    uint16_t interp_modules; /* from the row, or as the build publishes it */
    uint32_t version;        /* as PY_VERSION_HEX, or 0 if it is older than 3.11 */
    const char *problem;     /* why it gets native profiling only, or NULL */
    bool is_our_problem;     /* the kernel refused our programs, and `problem` has the advice */
    /* What each copy of _Py_NewReference tests: the reference tracer, or tracemalloc's flag. */
    struct global tracing;
    uint64_t allocator[PYTHON_FREE + 1]; /* pymalloc's functions, by enum python_op */
    struct tables tables;

    /* Filled in as its probes are planned. */
    bool has_gc_sites;
    int missed_sites;
};

struct python_site {
    uint64_t address;
    enum python_op op;
    uint8_t condition;
    bool stepped;
    struct python_recipe recipe;
};

static inline bool build_has_tracer(const struct build *build)
{
    return build->cpython->sites.tracing == TRACING_TRACER;
}

/* build.c */
/* False if the file is not CPython. */
bool build_identify(struct binary *binary, struct build *build);
/* As above, for reading its memory and not for probing it. */
bool build_identify_layout(struct binary *binary, struct build *build);
/* The build's problem, and which builds to use instead. */
const char *build_advice(const struct build *build);
/* Whether every deallocation hits a site, even if the object goes to a free list. */
bool build_sees_every_free(const struct build *build);

/* The processor's globals.c: each returns false if the code is not as expected. */
bool find_thread_state(struct binary *binary, struct build *build);
bool find_tracing(struct binary *binary, struct build *build);
bool find_tables(struct binary *binary, struct build *build);
bool find_allocator(struct binary *binary, struct build *build);

/* The processor's sites.c: appends struct python_site, and returns how many are unresolved. */
int find_object_sites(struct binary *binary, const struct build *build, GArray *sites);

/* gc_sites.c */
struct gc_site {
    struct site site;
    uint64_t semaphore; /* an address, or 0 */
    bool is_end;
};

/* Appends struct gc_site, for both ends of a collection or for neither. */
void find_gc_sites(struct binary *binary, GArray *sites);
