/* The malloc family and C++ new and delete. Only the outermost of nested calls counts. */
#include "core/ledger.h"
#include "heap/abi.h"
#include "take_stack.h"

#define NESTED_NEWS 4 /* a new-handler may itself use new */

/* A call that has not returned yet. */
struct call {
    __u64 slot; /* where its return address is; 0 if there is no call */
    __u64 size;
    __u64 pointer;
    struct block old; /* what realloc was given, off the ledger until we know how it went */
    __u32 has_old;
    __u32 op;
};

struct new_call {
    struct frame_registers caller;
    __u64 size;
    __u64 serial;
};

struct heap_thread {
    __u64 image;
    struct call call;
    struct new_call news[NESTED_NEWS];
    __u64 next_new;
    __u64 serial; /* counts the thread's allocations */
    __u64 last_result;
};

THREAD_MAP(heap_threads, struct heap_thread);

static __always_inline struct heap_thread *heap_thread(const struct hit *hit)
{
    struct heap_thread *h = THREAD_VALUE(heap_threads);

    if (!h)
        count_loss(hit->control, LOSS_THREADS);
    else if (h->image != hit->thread->image)
        *h = (struct heap_thread){.image = hit->thread->image};
    return h;
}

/* At least MAX_BLOCK_SIZE if the product overflows. */
static __always_inline __u64 requested_size(const struct hit *hit)
{
    __u64 size = operand(hit, 0), count;

    if (hit->site.op != HEAP_CALLOC && hit->site.op != HEAP_REALLOCARRAY)
        return size;
    count = operand(hit, hit->site.op == HEAP_CALLOC ? 1 : 2);
    return count && size > MAX_BLOCK_SIZE / count ? MAX_BLOCK_SIZE : size * count;
}

static __always_inline bool is_realloc(__u32 op)
{
    return op == HEAP_REALLOC || op == HEAP_REALLOCARRAY || op == HEAP_RESIZE;
}

/* A call that was left by longjmp no longer has its return probe on the stack. */
static __always_inline bool is_nested(const struct call *call, __u64 slot)
{
    return call->slot && slot <= call->slot && read_word(call->slot) == return_trampoline();
}

/* True only once for each block that a runtime has counted as its object. */
static __always_inline bool was_counted_by_runtime(struct thread *t, __u64 size)
{
    if (!size || size != t->claimed_size)
        return false;
    t->claimed_size = 0;
    return true;
}

static __always_inline struct account open_block_account(const struct hit *hit, __u64 size)
{
    struct thread *t = hit->thread;
    struct account account = find_or_create_account(hit, t->next_origin, t->next_type, size);

    t->next_origin = ORIGIN_NATIVE;
    t->next_type = 0;
    return account;
}

static __always_inline void record(const struct hit *hit, struct heap_thread *h,
                                   struct frame_registers caller, __u64 address, __u64 size)
{
    take_stack(hit, caller);
    if (is_inner_call(hit))
        return;
    h->serial++;
    h->last_result = address;
    record_allocation(hit, open_block_account(hit, size), address, size);
}

PROBE(heap_enter)
{
    struct heap_thread *h = heap_thread(hit);
    __u64 slot = return_slot(hit);

    if (!h || is_nested(&h->call, slot))
        return;
    if (hit->site.op == HEAP_NEW) {
        struct frame_registers caller = frame_of_caller(hit);

        caller.pc = read_word(slot);
        /* Whatever was in this frame before has thrown, or has passed the call on to us. */
        for (int i = 0; i < NESTED_NEWS; i++)
            if (h->news[i].caller.sp == caller.sp)
                h->next_new = i;
        __u64 size = operand(hit, 0), index = h->next_new++;

        barrier_var(index);
        h->news[index % NESTED_NEWS] = (struct new_call){caller, size, h->serial};
        return;
    }

    struct call *call = &h->call;

    call->slot = slot;
    call->op = hit->site.op;
    call->size = requested_size(hit);
    call->pointer = hit->site.op == HEAP_MALLOC ? 0 : operand(hit, 1);
    call->has_old = false;
    /* Now, because another thread may be given the old address before this call returns. */
    if (is_realloc(call->op) && call->pointer) {
        call->has_old = take_block(hit, call->pointer, &call->old);
        hit->thread->last_freed = call->pointer;
    }
}

PROBE(heap_return)
{
    struct heap_thread *h = heap_thread(hit);
    __u64 result = REGS_RESULT(hit->regs);

    if (!h || h->call.slot + 8 != REGS_SP(hit->regs))
        return;
    struct call *call = &h->call;

    call->slot = 0;
    if (call->op == HEAP_POSIX_MEMALIGN)
        result = (int)result == 0 ? read_word(call->pointer) : 0;
    else if (call->op == HEAP_RESIZE)
        result = result >= call->size ? call->pointer : 0;

    if (is_realloc(call->op) && call->pointer) {
        bool released = result || call->size == 0;

        if (released && call->has_old)
            count_free(hit, call->pointer, call->old);
        else if (released)
            count_unknown_free(hit, call->pointer);
        else if (call->has_old && put_block(hit, call->pointer, &call->old))
            count_loss(hit->control, LOSS_BLOCKS);
    }
    if (result && !was_counted_by_runtime(hit->thread, call->size))
        record(hit, h, frame_here(hit, true), result, call->size);
}

/* The last probed instruction of a path through new. */
PROBE(heap_new_exit)
{
    struct heap_thread *h;
    struct new_call call = {};

    if (!condition_holds(hit->regs, hit->site.exit.condition) || !(h = heap_thread(hit)))
        return;
    for (int i = 0; i < NESTED_NEWS; i++) {
        if (h->news[i].caller.sp == return_slot(hit) + 8) {
            call = h->news[i];
            h->news[i].caller.sp = 0;
            h->next_new = i;
            break;
        }
    }
    /* Code that new shares with malloc also runs for calls that came after a new had thrown. */
    if (!call.caller.sp || call.caller.pc != read_word(return_slot(hit)))
        return;

    __u64 result = operand(hit, 0);
    bool counted_inside = h->serial != call.serial && h->last_result == result;

    if (result && !counted_inside)
        record(hit, h, call.caller, result, call.size);
}

PROBE(heap_free)
{
    __u64 address = operand(hit, 0);

    if (address)
        record_free(hit, address);
}

/* Stands in for all of the above when frees are not wanted. */
PROBE(heap_request)
{
    __u64 size = requested_size(hit), old = is_realloc(hit->site.op) ? operand(hit, 1) : 0;
    struct thread *t = hit->thread;

    take_stack(hit, frame_of_caller(hit));
    /* A tail call arrives with the same stack, and a size that may be rounded up to a page. */
    bool passed_on = t->request.stack == t->walk.hash && t->request.site != REGS_PC(hit->regs) &&
                     size - t->request.size < 4096;
    bool may_pass_on = hit->site.flags & HEAP_TAIL_CALLS && !(hit->site.op == HEAP_REALLOC && old);

    t->request.stack = t->walk.hash + !may_pass_on; /* with 1 added, no later call matches */
    t->request.site = REGS_PC(hit->regs);
    t->request.size = size;
    if (passed_on || (size == 0 && old) || is_inner_call(hit) || was_counted_by_runtime(t, size))
        return;
    if (size >= MAX_BLOCK_SIZE)
        count_loss(hit->control, LOSS_IMPOSSIBLE_SIZES);
    else
        count_allocation(hit, open_block_account(hit, size), size);
}
