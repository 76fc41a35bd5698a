/* The malloc family and C++ new and delete. Only the outermost of nested calls counts. */
#include "core/ledger.h"
#include "heap/abi.h"
#include "heap/moved_frame.h"
#include "heap/open_calls.h"
#include "take_stack.h"

#define MAX_STRING_PIECES (1 << 20)

struct measuring {
    struct walk *scratch;
    __u64 string;
    __u64 limit;
};

static long measure_piece(__u64 step, struct measuring *m)
{
    /* Not on the stack, where Linux 6.12 would follow each value that it takes. */
    __u64 *length = &m->scratch->frame;
    __u64 at = m->string + *length, size = WINDOW_BYTES - at % WINDOW_BYTES;
    char last = 0;

    /* This also brings in the page, which a piece stays within. */
    read_user(&last, 1, at + size - 1);
    long copied = bpf_probe_read_user_str(m->scratch->window, size, (void *)at);
    bool goes_on = copied == (long)size && last;

    *length += copied > 0 ? copied - !goes_on : 0;
    return !goes_on || *length >= m->limit;
}

__noinline __u64 string_size(struct walk *scratch, __u64 string, __u64 limit)
{
    if (!scratch)
        return 0;
    struct measuring m = {scratch, string, limit};

    scratch->frame = 0;
    bpf_loop(MAX_STRING_PIECES, measure_piece, &m, 0);
    return (scratch->frame < limit ? scratch->frame : limit) + 1;
}

/* At least MAX_BLOCK_SIZE if the product overflows. */
static __always_inline __u64 requested_size(const struct hit *hit)
{
    __u64 size = operand(hit, 0);

    if (hit->site.op == HEAP_STRDUP)
        return string_size(&hit->thread->walk, size,
                           hit->site.place[1] == PLACE_NONE ? ~0ULL : operand(hit, 1));
    if (hit->site.op != HEAP_CALLOC && hit->site.place[2] == PLACE_NONE)
        return size;
    __u64 count = operand(hit, hit->site.op == HEAP_CALLOC ? 1 : 2);

    return count && size > MAX_BLOCK_SIZE / count ? MAX_BLOCK_SIZE : size * count;
}

/* True only once for each block that a runtime has counted as its object. */
static __always_inline bool was_counted_by_runtime(struct thread *t, __u64 size)
{
    if (!size || size != t->claimed_size)
        return false;
    t->claimed_size = 0;
    return true;
}

/* For the stack just taken. Its tally is NULL if the block is counted elsewhere. */
static __always_inline struct account block_account(const struct hit *hit, __u64 size)
{
    struct thread *t = hit->thread;
    struct row_kind kind = kind_of_row(t->next_origin, t->next_type, size);
    struct account account = find_account(hit, row_key(t, &kind));

    /* A stack that has a row is known not to be that of an inner call. */
    if ((account.key == ROW_LOST && is_inner_call(&t->walk)) || was_counted_by_runtime(t, size))
        return (struct account){};
    t->next_origin = ORIGIN_NATIVE;
    t->next_type = 0;
    account = complete_account(hit, account, &kind, size);
    t->last_native_row = account.key;
    return account;
}

static __always_inline void settle_old_block(const struct hit *hit, struct call *call, __u64 result)
{
    bool released = result || call->size == 0 || call->op == HEAP_REALLOCF;

    if (released && call->has_old)
        count_free(hit, call->pointer, call->old);
    else if (released)
        count_unknown_free(hit, call->pointer);
    else if (call->has_old && put_block(hit, call->pointer, &call->old))
        count_loss(hit->control, LOSS_BLOCKS);
}

/* Returns the block that the call made, or 0. Not inlined, to leave the unwinder BPF stack. */
static __noinline __u64 finish_call(const struct hit *hit, struct call *call, __u64 result)
{
    if (hit->site.flags & HEAP_IS_STATUS ||
        (hit->site.flags & HEAP_HAS_RETURNED && call->op == HEAP_POSIX_MEMALIGN))
        result = (int)result == 0 ? read_word(call->pointer) : 0;
    else if (call->op == HEAP_RESIZE)
        result = result >= call->size ? call->pointer : 0;
    if (HEAP_HAS_OLD_BLOCK(call->op) && call->pointer)
        settle_old_block(hit, call, result);
    /* Through a pointer, it may have had the block from an allocator that counted it. */
    return hit->thread->allocations != call->serial && hit->thread->last_allocated == result
               ? 0
               : result;
}

/* Where the return address was when the call began: the sampler's hooks may have moved the frame.
 */
static __always_inline __u64 first_entry_sp(__u64 entry_sp)
{
    for (int i = 0; i < MAX_MOVES; i++) {
        __u64 mark = entry_sp + sizeof(__u64);

        if (read_word(mark) != mark + MOVED_FRAME_MARK)
            break;
        entry_sp += MOVED_FRAME_BYTES;
    }
    return entry_sp;
}

/* Where a call's result is settled. */
PROBE_IF(heap_exit, config.frees)
{
    __u8 flags = hit->site.flags;
    bool holds = condition_holds(hit->regs, hit->site.exit.condition);

    if (!holds && !(flags & HEAP_ELSE_FAILS))
        return;
    __u64 moved_sp = flags & HEAP_HAS_RETURNED ? sp_at_entry(entry_sp_of(hit)) : entry_sp_of(hit);
    __u64 entry_sp = first_entry_sp(moved_sp);
    struct call *call = close_call(hit, entry_sp);

    if (!call && !(flags & HEAP_HAS_SIZE))
        return;
    struct walk *walk = &hit->thread->walk;
    __u64 result = holds ? operand(hit, 0) : 0, size = operand(hit, 1);

    begin_walk_at_exit(hit, entry_sp, flags & HEAP_HAS_RETURNED);
    if (call && !(flags & HEAP_HAS_SIZE)) {
        if (moved_sp == entry_sp && call->caller != walk->at.pc &&
            call->caller != return_trampoline())
            return;
        result = finish_call(hit, call, result);
        size = call->size;
    }
    if (!result)
        return;
    finish_stack(hit);

    struct account account = block_account(hit, size);

    if (!account.tally)
        return;
    hit->thread->allocations++;
    record_allocation(hit, account, result, size);
}

/* On a path whose exit lacks the arguments. Defined after heap_exit, so that it runs first. */
PROBE_FREEING(heap_start, config.frees,
              forget_block(&hit, HEAP_HAS_OLD_BLOCK(hit.site.op) ? operand(&hit, 1) : 0))
{
    if (!condition_holds(hit->regs, hit->site.flags & HEAP_CONDITION))
        return;
    __u64 size = requested_size(hit), pointer = operand(hit, 1);
    __u64 call_sp = first_entry_sp(entry_sp_of(hit));
    struct call *call = open_call(hit, call_sp);

    if (!call)
        return;
    /* One realloc may pass the call on to another. */
    call->has_old = call->has_old && call->pointer == pointer;
    call->caller = own_return_address(hit->regs, call_sp);
    call->op = hit->site.op;
    call->size = size;
    call->pointer = pointer;
    call->serial = hit->thread->allocations;
    /* Now, because another thread may be given the old address before this call returns. */
    if (HEAP_HAS_OLD_BLOCK(call->op) && pointer && !call->has_old) {
        call->has_old = take_block(hit, pointer, &call->old);
        hit->thread->last_freed = pointer;
    }
}

PROBE_FREEING(heap_free, config.frees, forget_block(&hit, operand(&hit, 0)))
{
    __u64 address = operand(hit, 0);

    if (address)
        record_free(hit, address);
}

/* Stands in for all of the above when frees are not wanted. */
PROBE_IF(heap_request, !config.frees || config.frees_may_end)
{
    __u64 size = requested_size(hit), old = HEAP_HAS_OLD_BLOCK(hit->site.op) ? operand(hit, 1) : 0;
    struct thread *t = hit->thread;

    take_stack(hit, frame_of_caller(hit));
    /* A tail call arrives with the same stack, and a size that may be rounded up to a page. */
    bool passed_on = t->request.stack == t->walk.hash && t->request.site != REGS_PC(hit->regs) &&
                     size - t->request.size < 4096;

    /* With 1 added, no later call matches. */
    t->request.stack = t->walk.hash + !(hit->site.flags & HEAP_TAIL_CALLS);
    if (passed_on)
        return;
    t->request.site = REGS_PC(hit->regs);
    t->request.size = size;
    if (size == 0 && old)
        return;
    if (size >= MAX_BLOCK_SIZE) {
        if (!is_inner_call(&t->walk))
            count_loss(hit->control, LOSS_IMPOSSIBLE_SIZES);
        return;
    }
    struct account account = block_account(hit, size);

    if (account.tally)
        count_allocation(hit, account, size);
}
