/* Allocator calls that have passed their start and not yet an exit. */
#pragma once

#include "core/probe.h"

/* More than one is open under a new-handler, or where an allocator switches fibers. */
#define OPEN_CALLS 8

struct call {
    __u64 entry_sp; /* 0 if there is no call */
    __u64 caller;   /* its return address, as a call that threw leaves its entry behind */
    __u64 size;
    __u64 pointer;
    __u64 serial;     /* thread.allocations when it started */
    struct block old; /* what realloc was given, off the ledger until we know how it went */
    __u32 has_old;
    __u32 op;
};

struct open_calls {
    __u32 image;
    __u32 oldest;
    struct call calls[OPEN_CALLS];
};

THREAD_MAP(heap_threads, struct open_calls);

static __always_inline struct open_calls *get_open_calls(const struct hit *hit)
{
    struct open_calls *open = THREAD_VALUE(heap_threads);

    if (!open) {
        count_loss(hit->control, LOSS_THREADS);
    } else if (open->image != hit->thread->image) {
        open->image = hit->thread->image;
        hit->thread->open_calls = 0;
        for (int i = 0; i < OPEN_CALLS; i++)
            open->calls[i].entry_sp = 0;
    }
    return open;
}

/* Global, so that the verifier explores its branches once. */
__noinline __u64 index_of_call(struct open_calls *open, __u64 entry_sp)
{
    for (int i = 0; open && i < OPEN_CALLS; i++)
        if (open->calls[i].entry_sp == entry_sp)
            return i;
    return OPEN_CALLS;
}

static __always_inline struct call *call_at(struct open_calls *open, __u64 entry_sp)
{
    __u64 index = index_of_call(open, entry_sp);

    barrier_var(index);
    return index < OPEN_CALLS ? &open->calls[index] : NULL;
}

/* The call at `entry_sp`, which is then no longer open; or NULL. */
static __always_inline struct call *close_call(const struct hit *hit, __u64 entry_sp)
{
    struct open_calls *open = hit->thread->open_calls ? get_open_calls(hit) : NULL;
    struct call *call = open ? call_at(open, entry_sp) : NULL;

    if (call) {
        call->entry_sp = 0;
        hit->thread->open_calls--;
    }
    return call;
}

/* The entry for a call at `entry_sp`. It keeps what it had if one is open there already. */
static __always_inline struct call *open_call(const struct hit *hit, __u64 entry_sp)
{
    struct open_calls *open = get_open_calls(hit);

    if (!open)
        return NULL;
    struct call *call = hit->thread->open_calls ? call_at(open, entry_sp) : NULL;

    if (call)
        return call;
    call = hit->thread->open_calls ? call_at(open, 0) : open->calls;
    if (call) {
        hit->thread->open_calls++;
    } else {
        __u64 index = open->oldest++;

        barrier_var(index);
        call = &open->calls[index % OPEN_CALLS];
        if (may_return_to(call->entry_sp, call->caller))
            count_loss(hit->control, LOSS_CALLS);
    }
    call->entry_sp = entry_sp;
    call->has_old = false;
    return call;
}
