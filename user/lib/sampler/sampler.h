/*
 * Reports about one block per `mean` bytes to allocprof. The sampler takes no lock, waits for
 * nothing and uses no floating point, so it is safe in a signal handler and after fork.
 *
 * It is built twice: with preloaded/ for LD_PRELOAD, and with injected/ and INJECTED as an image
 * that hooks in the allocator call.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "injected/interface.h"
#include "sites.h"

#define SITE __attribute__((visibility("protected")))
#define QUOTED(text) #text
#define NAME_OF(macro) QUOTED(macro)
/* Code would reach an exported variable through a pointer, which needs a relocation. */
#define EXPORT_AS(name, variable) \
    SITE extern typeof(variable) name __attribute__((alias(#variable)))
#define INLINE static inline __attribute__((always_inline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)

#pragma GCC visibility push(hidden)

/* picking.c. A block of n bytes is n + 1 units, so that empty ones can be picked too. */
struct gap {
    uint32_t mean;
    bool ends_at_point; /* else its units only count down to rereading the mean */
};

struct thread {
    size_t units_left;
    uintptr_t owner; /* the thread pointer, in the injected image */
    uint64_t random;
    struct gap gap;
    bool is_inside; /* an allocator's call that has been counted, so the calls it makes are not */
    uint16_t undo_delay; /* for injected/undo.c */
};

/* Never NULL. Ask again for each call of an allocator: the injected image may move the state. */
#ifdef INJECTED
struct thread *this_thread(void);
#else
extern __thread struct thread thread_state;

INLINE struct thread *this_thread(void)
{
    return &thread_state;
}
#endif

/* Nothing is picked until leave_allocator(), which takes the result. `units_left` may still fall.
 */
INLINE bool enter_allocator(struct thread *thread)
{
    bool is_outermost = !thread->is_inside;

    thread->is_inside = true;
    return is_outermost;
}

INLINE void leave_allocator(struct thread *thread, bool is_outermost)
{
    if (is_outermost)
        thread->is_inside = false;
}

/* The seed differs between threads. It or the salt differs between a process and its children. */
uint64_t new_seed(void);
uint64_t process_salt(void);
/* 0 while no allocprof is attached. */
uint32_t current_mean(void);
/* For a block that needs more than `*left` units. Returns the mean if it is picked, or else 0. */
uint32_t cross_gap(struct gap *gap, size_t *left, size_t size);
uint32_t cross_gap_at(uint32_t mean, struct gap *gap, size_t *left, size_t size);
/* From the thread's stream of random numbers. */
uint64_t draw(void);

typedef void pick_site(void *block, size_t size, uint64_t blocks, uint64_t bytes);

void report_pick(pick_site *site, void *block, size_t size, uint32_t mean);

/* The usual case: the block is not picked. */
INLINE bool passes(struct thread *thread, size_t size)
{
    if (!LIKELY(size < thread->units_left))
        return false;
    thread->units_left -= size + 1;
    return true;
}

/* picked.c: the set of picked blocks. */
extern uint8_t bucket_loads[1 << BUCKET_BITS];

INLINE size_t bucket_of(const void *block)
{
    return hash_address((uintptr_t)block, BUCKET_FACTOR, BUCKET_BITS);
}

INLINE bool may_be_picked(const void *block)
{
    return !LIKELY(__atomic_load_n(&bucket_loads[bucket_of(block)], __ATOMIC_RELAXED) == 0);
}

void remember(void *block);
/* False also for a pick that found no room in the set. */
bool is_picked(void *block);
/* Reports the free if the block may have been picked. Returns whether it was reported. */
bool report_free(void *block);
/* Undoes report_free(), after a failed realloc. */
void report_kept(void *block);

/* Call this before the real free, after which another thread may get the same address. */
INLINE bool note_free(void *block)
{
    return may_be_picked(block) && report_free(block);
}

/* The files that know CPython. */
/* Calls SAMPLER_FREED, in time that no window counts. */
void report_freed(void *block);
/* Once allocprof has left. Needs no GIL. */
void release_free_lists(void);
void python_after_fork(void);

#pragma GCC visibility pop

SITE pick_site SAMPLER_PICKED, SAMPLER_PYTHON_PICKED;
SITE void SAMPLER_PYTHON_FILLED(void *block);
SITE void SAMPLER_FREED(void *block);
SITE void SAMPLER_KEPT(void *block);

/* One call of the allocator, which may call its other functions without their being picked. */
struct call {
    struct thread *thread;
    size_t size;
    uint32_t mean; /* 0 if the block is not picked */
    bool is_outermost;
};

/* An inner call takes units too, as it does in a fast path, so it must take their points along. */
INLINE struct call begin_call(struct thread *thread, size_t size)
{
    uint32_t mean = passes(thread, size) ? 0 : cross_gap(&thread->gap, &thread->units_left, size);
    bool is_outermost = enter_allocator(thread);

    return (struct call){thread, size, is_outermost ? mean : 0, is_outermost};
}

INLINE void *end_call(const struct call *call, void *block)
{
    leave_allocator(call->thread, call->is_outermost);
    if (!LIKELY(!call->mean || !block))
        report_pick(SAMPLER_PICKED, block, call->size, call->mean);
    return block;
}
