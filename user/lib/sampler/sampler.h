/*
 * A library that forwards each call to the program's own allocator, and reports about one block per
 * `mean` bytes to allocprof. It takes no lock, makes no system call and uses no floating point, so
 * it is safe in a signal handler, after fork and under seccomp.
 *
 * It is built twice: for LD_PRELOAD, and with INJECTED and injected/ for a process that runs.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "sites.h"

#ifdef INJECTED
#define EXPORTED /* SAMPLER_HOOK hands out their addresses */
#define IS_INJECTED true
#else
#define EXPORTED __attribute__((visibility("default")))
#define IS_INJECTED false
#endif
#define INLINE static inline __attribute__((always_inline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)

#pragma GCC visibility push(hidden)

/* next.c: the allocator that the program would have had. */
struct next {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void (*free)(void *);
    int (*posix_memalign)(void **, size_t, size_t);
    void *(*aligned_alloc)(size_t, size_t);
    void *(*memalign)(size_t, size_t);
};

extern struct next next;

/* False if called recursively from the lookup itself; the allocation must then fail. */
bool find_next(void);
/* False if a lookup of `name` is sure to fail, and should not be tried. */
bool may_exist(const char *name);
/* The function that the program would call without us, or NULL. */
void *find_original(const char *name);
/* A function that not every allocator has, or NULL. Leaves errno and dlerror() clean. */
void *find_optional(const char *name);
/* Whether `function` is in the same file as the next malloc. */
bool is_beside_malloc(const void *function);

/* picking.c. A block of n bytes is n + 1 units, so that empty ones can be picked too. */
struct gap {
    uint32_t mean;
    bool ends_at_point; /* else its units only count down to rereading the mean */
};

/* For a block that needs more than `*left` units. Returns the mean if it is picked, or else 0. */
uint32_t cross_gap(struct gap *gap, size_t *left, size_t size);

/* While `holds`, a fork of another thread waits. It gives those under way a moment to end. */
void hold_forks(bool holds);

typedef void pick_site(void *block, size_t size, uint64_t blocks, uint64_t bytes);

void report_pick(pick_site *site, void *block, size_t size, uint32_t mean);

extern __thread size_t units_left;

/* The usual case: the block is not picked, and the next allocator is known. */
INLINE bool passes(size_t size)
{
    if (!LIKELY(size < units_left))
        return false;
    units_left -= size + 1;
    return true;
}

/* One call of the next allocator, which may call us in turn without being counted. */
struct call {
    size_t units_left;
    size_t size;
    uint32_t mean; /* 0 if the block is not picked */
};

void begin_slowly(struct call *call);

INLINE bool begin_call(struct call *call, size_t size)
{
    *call = (struct call){.size = size};
    if (!passes(size)) {
        if (!find_next())
            return false;
        begin_slowly(call);
    }
    call->units_left = units_left;
    units_left = SIZE_MAX;
    return true;
}

/* picked.c: the set of picked blocks. */
#define BUCKET_BITS 15

extern uint8_t bucket_loads[1 << BUCKET_BITS];

INLINE size_t bucket_of(const void *block)
{
    return (uintptr_t)block * 0x9e3779b97f4a7c15ULL >> (64 - BUCKET_BITS);
}

INLINE bool may_be_picked(const void *block)
{
    return !LIKELY(__atomic_load_n(&bucket_loads[bucket_of(block)], __ATOMIC_RELAXED) == 0);
}

void remember(void *block);
/* Reports the free if the block may have been picked. Returns whether it was reported. */
bool report_free(void *block);
/* Undoes report_free(), after a failed realloc. */
void report_kept(void *block);

/* Call this before the real free, after which another thread may get the same address. */
INLINE bool note_free(void *block)
{
    return may_be_picked(block) && report_free(block);
}

/* The program may have saved the address of free before we came, and so free blocks unseen. */
INLINE void *note_reuse(void *block)
{
    if (IS_INJECTED)
        note_free(block);
    return block;
}

/* python.c. Does nothing the second time, or in a program without CPython. */
void hook_python(void);
/* The injected hooks take themselves out when allocprof has left. This puts them back. */
void resume_python(void);
void python_after_fork(void);

#pragma GCC visibility pop

#define SITE __attribute__((visibility("protected")))

SITE pick_site SAMPLER_PICKED, SAMPLER_PYTHON_PICKED;
SITE void SAMPLER_PYTHON_FILLED(void *block);
SITE void SAMPLER_FREED(void *block);
SITE void SAMPLER_KEPT(void *block);

INLINE void *end_call(const struct call *call, void *block)
{
    units_left = call->units_left;
    note_reuse(block);
    if (!LIKELY(!call->mean || !block))
        report_pick(SAMPLER_PICKED, block, call->size, call->mean);
    return block;
}
