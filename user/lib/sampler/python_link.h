/* What allocprof and the injected image share to sample CPython. A change needs new names. */
#pragma once

#include <stdint.h>

#define SAMPLER_PYTHON_LINK allocprof_sample3_python_link /* a struct python_link */
/* These stand in for the object allocator's functions. The first call puts all the hooks in. */
#define SAMPLER_PYTHON_MALLOC allocprof_sample3_python_malloc
#define SAMPLER_PYTHON_CALLOC allocprof_sample3_python_calloc
#define SAMPLER_PYTHON_REALLOC allocprof_sample3_python_realloc

#define OLDEST_SAMPLED_PYTHON 0x030b0000
#define FREE_LISTS_CLOSE_FROM 0x030d0000
#define FREE_THREADED_MARK "PyUnstable_Module_SetGIL"

/* The interpreter's symbols that the sampler uses. */
/* clang-format off */
#define PYTHON_SYMBOLS(X)                                                                       \
    X(Py_Version) X(_PyRuntime) X(Py_IsInitialized) X(Py_AtExit) X(PyInterpreterState_Main)     \
    X(PyThreadState_GetUnchecked) X(PyThreadState_GetInterpreter)                               \
    X(PyLong_FromLong) X(PyNumber_Float) X(Py_DecRef) X(PyObject_GC_Del) X(PyMem_Free)          \
    X(PyTuple_Type) X(PyList_Type) X(PyDict_Type) X(PyDict_AddWatcher) X(PyDict_Watch)          \
    X(PyErr_GetRaisedException) X(PyErr_SetRaisedException)
/* clang-format on */

struct python_symbols {
#define AS_MEMBER(name) void *name;
    PYTHON_SYMBOLS(AS_MEMBER)
#undef AS_MEMBER
};

enum python_domain {
    DOMAIN_MEMORY,
    DOMAIN_OBJECTS,
    DOMAIN_COUNT
};

/* PyMemAllocatorEx. */
struct python_allocator {
    void *context;
    void *(*malloc)(void *context, uintptr_t size);
    void *(*calloc)(void *context, uintptr_t count, uintptr_t size);
    void *(*realloc)(void *context, void *block, uintptr_t size);
    void (*free)(void *context, void *block);
};

#define ENDLESS UINT64_MAX

/* Windows cover one part in so many of the time. A pick stays rare even in them. */
static inline uint32_t stretch_for(uint64_t mean)
{
    const uint64_t least_mean = 32768, most = 16;

    return mean < least_mean ? 1 : mean / least_mean > most ? most : mean / least_mean;
}

/* A time to pick in, in ticks. It stands for `stretch` times its length. */
struct python_window {
    uint64_t start, end;
    uint64_t number; /* one more than that of the last */
    uint32_t stretch;
    uint32_t owner; /* the allocprof that wrote it */
    uint64_t check; /* as a write from outside is not atomic */
};

static inline uint64_t window_check(const struct python_window *window)
{
    const uint64_t odd = 0x9e3779b97f4a7c15ULL;

    uint64_t times = (window->start * odd + window->end) * odd + window->number;

    return (times * odd + window->stretch) * odd + window->owner;
}

struct python_link {
    /* allocprof writes these as it first enters the process. */
    struct python_setup {
        struct python_symbols symbols; /* NULL for those that this version lacks */
        struct python_allocator *slots[DOMAIN_COUNT];
        struct python_allocator pymalloc;
        /* pymalloc, with jumps to the stand-ins, whose addresses differ from its own in a byte. */
        struct python_allocator thunks;
    } setup;

    struct python_window window;

    /* The image writes these. */
    uint64_t bytes; /* roughly, that small blocks have taken while allocprof was there */
    uint64_t is_hooked;
};
