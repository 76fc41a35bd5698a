/* Swift's objects, tasks and strong references. The balance is references gained minus dropped. */
#include "core/ledger.h"
#include "swift/types.h"
#include "take_stack.h"

#define IMMORTAL 0x80000000ffffffffULL /* in the reference counts */
#define MAX_TASK_OPTIONS 16
#define OPTION_ASYNC_LET 2
#define OPTION_ASYNC_LET_WITH_BUFFER 3

/* In a type's value witnesses, which the word before its metadata points to. */
#define WITNESS_SIZE 64
#define WITNESS_FLAGS 80

struct object_header {
    __u64 metadata;
    __u64 counts;
};

struct swift_thread {
    struct {
        __u64 sp; /* after its return */
        __u64 row;
        __u64 size;
    } allocation;
    struct frame_registers caller; /* of a SWIFT_LOAD or SWIFT_COPY_BOX that has not returned */
    __u64 box;
    __u32 pauses;
};

THREAD_MAP(swift_threads, struct swift_thread);

static __always_inline struct swift_thread *swift_thread(const struct hit *hit)
{
    struct swift_thread *s = THREAD_VALUE(swift_threads);

    if (!s)
        count_loss(hit->control, LOSS_THREADS);
    else if (s->pauses != hit->control->pauses) /* drop calls that ended while detached */
        *s = (struct swift_thread){.pauses = hit->control->pauses};
    return s;
}

/* The object's metadata, or 0 if it has no reference count: null, tagged or immortal. */
static __always_inline __u64 counted_type(__u64 object)
{
    struct object_header header;

    if ((__s64)object <= 0 || (bpf_probe_read_user(&header, sizeof(header), (void *)object) &&
                               !read_user(&header, sizeof(header), object)))
        return 0;
    return (header.counts & IMMORTAL) == IMMORTAL ? 0 : header.metadata;
}

static __always_inline struct account
account_for(const struct hit *hit, struct frame_registers from, __u64 type, __u64 size)
{
    remember_type(hit, type);
    take_stack(hit, from);
    return find_or_create_account(hit, ORIGIN_SWIFT, type, size);
}

static __always_inline void change_count(const struct hit *hit, struct frame_registers from,
                                         __u64 object, enum swift_op op, __s64 count)
{
    __u64 type = counted_type(object);

    if (!type)
        return;
    struct account account = account_for(hit, from, type, 0);

    if (op == SWIFT_RETAIN)
        add(hit, account, TALLY_RETAINS, count);
    else if (op == SWIFT_RELEASE)
        add(hit, account, TALLY_RELEASES, count);
    add(hit, account, TALLY_BALANCE, op == SWIFT_RETAIN ? count : -count);
}

/* SWIFT_RETAIN, SWIFT_RELEASE, SWIFT_DROP and SWIFT_DISCARD. */
PROBE(swift_count)
{
    __u32 count = hit->site.place[1] == PLACE_NONE ? 1 : operand(hit, 1);

    change_count(hit, frame_of_caller(hit), operand(hit, 0), hit->site.op, count);
}

/* SWIFT_FREE and SWIFT_DISCARD. Stack objects come here too, but are not in the ledger. */
PROBE_FREEING(swift_free, true, forget_block(&hit, operand(&hit, 0)))
{
    record_free(hit, operand(hit, 0));
}

static __always_inline __u64 box_size(__u64 content)
{
    __u64 witnesses = read_word(content - 8), mask = (__u8)read_word(witnesses + WITNESS_FLAGS);

    return ((sizeof(struct object_header) + mask) & ~mask) + read_word(witnesses + WITNESS_SIZE);
}

/* The task of an `async let` lives in its parent's memory, and is immortal. */
__noinline int is_async_let(__u64 options)
{
    for (int i = 0; i < MAX_TASK_OPTIONS && options; i++) {
        __u8 kind = read_word(options);

        if (kind == OPTION_ASYNC_LET || kind == OPTION_ASYNC_LET_WITH_BUFFER)
            return true;
        options = read_word(options + 8);
    }
    return false;
}

/* Every new object starts with one reference. The runtime traps if memory runs out. */
PROBE(swift_new)
{
    __u64 first = operand(hit, 0), type = first, size = operand(hit, 1);
    struct swift_thread *s;

    if (hit->site.op == SWIFT_TASK) {
        type = SWIFT_TYPE_TASK;
    } else if (hit->site.op == SWIFT_ALLOC_BOX) {
        type = first | SWIFT_BOX_OF;
        size = box_size(first);
    }
    struct account account = account_for(hit, frame_of_caller(hit), type, size);

    if (type == SWIFT_TYPE_TASK)
        add(hit, account, TALLY_TASKS, 1);
    if (type == SWIFT_TYPE_TASK && is_async_let(first))
        return;
    add(hit, account, TALLY_BALANCE, 1);
    /* A task's size is known only at its malloc call. */
    if (type == SWIFT_TYPE_TASK) {
        hit->thread->next_origin = ORIGIN_SWIFT;
        hit->thread->next_type = SWIFT_TYPE_TASK;
    }
    if (!size)
        return;
    hit->thread->claimed_size = size;
    if (!(hit->site.flags & SWIFT_FOLLOWED)) {
        count_allocation(hit, account, size);
    } else if ((s = swift_thread(hit))) {
        s->allocation.sp = sp_after_return(entry_sp_of(hit));
        s->allocation.row = account.key;
        s->allocation.size = size;
    }
}

PROBE(swift_allocated)
{
    struct swift_thread *s;

    if (!condition_holds(hit->regs, hit->site.exit.condition) || !(s = swift_thread(hit)) ||
        s->allocation.sp != sp_after_return(entry_sp_of(hit)))
        return;
    hit->thread->claimed_size = 0;
    s->allocation.sp = 0;
    record_allocation(hit, find_account(hit, s->allocation.row), operand(hit, 0),
                      s->allocation.size);
}

/* SWIFT_LOAD and SWIFT_COPY_BOX: saves the caller; a later probe tells whether a count changes. */
PROBE(swift_may_count)
{
    struct swift_thread *s = swift_thread(hit);

    if (!s)
        return;
    s->caller = frame_of_caller(hit);
    if (hit->site.op == SWIFT_COPY_BOX)
        s->box = read_word(operand(hit, 0));
}

PROBE(swift_loaded)
{
    struct swift_thread *s;

    if (!condition_holds(hit->regs, hit->site.exit.condition) || !(s = swift_thread(hit)) ||
        s->caller.sp != sp_after_return(entry_sp_of(hit)))
        return;
    change_count(hit, s->caller, operand(hit, 0), SWIFT_RETAIN, 1);
    s->caller.sp = 0;
}

PROBE(swift_box_copied)
{
    struct swift_thread *s = swift_thread(hit);

    if (!s || !s->caller.sp)
        return;
    change_count(hit, s->caller, s->box, SWIFT_RELEASE, 1);
    s->caller.sp = 0;
}
