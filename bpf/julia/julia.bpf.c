/* Julia's allocators, tasks and collector. Sizes are those that Julia adds to its own counters. */
#include "julia/untyped.h"

#define HEADER_SIZE 8
#define LARGEST_POOLED (JULIA_LARGEST_CELL - HEADER_SIZE)
#define BIG_HEADER_SIZE 64
#define WEAK_REF_SIZE 16
#define STRING_OVERHEAD 9 /* its length and a final zero */
#define MARKED 1
#define OLD_AND_MARKED 3

/* A request that goes on to malloc, and may fail there. */
struct request {
    __u64 entry_sp; /* 0 if there is no request */
    __u64 return_address;
    __u64 size;
    __u64 old_size;
    __u64 owner;
    __u64 type;
};

struct julia_thread {
    struct places places;
    __u32 pauses;
    struct request outer;
    struct request inner; /* from a finalizer, if the outer request starts a collection */
};

THREAD_MAP(julia_threads, struct julia_thread);

static __always_inline struct julia_thread *julia_thread(const struct hit *hit)
{
    struct julia_thread *j = THREAD_VALUE(julia_threads);

    if (!j) {
        count_loss(hit->control, LOSS_THREADS);
        return NULL;
    }
    if (j->places.image != hit->thread->image)
        *j = (struct julia_thread){.places.image = hit->thread->image};
    /* Drop pending requests: they completed while the probes were detached. */
    if (j->pauses != hit->control->pauses)
        j->outer.entry_sp = j->inner.entry_sp = 0;
    j->pauses = hit->control->pauses;
    return j;
}

static __always_inline void count(const struct hit *hit, struct frame_registers from, __u64 type,
                                  enum tally what, __s64 number, __u64 size)
{
    take_stack(hit, from);

    struct account account = find_or_create_account(hit, ORIGIN_JULIA, type, size);

    if (account.key != ROW_LOST && is_unused(account.tally))
        copy_names(hit->thread, type);
    add(hit, account, what, number);
    add(hit, account, TALLY_BYTES, size);
}

static __always_inline __u64 cache_lines(__u64 size)
{
    return (size + 63) & ~63ULL;
}

/* For a size with its header. The cells of the larger classes fill a page evenly. */
__noinline __u64 pool_cell_size(__u64 size)
{
    static const __u16 classes[] = {272,  288,  304,  336,  368,  400,  448, 496,
                                    544,  576,  624,  672,  736,  816,  896, 1008,
                                    1088, 1168, 1248, 1360, 1488, 1632, 1808};

    if (size <= 8)
        return 8;
    if (size <= 256)
        return (size + 15) & ~15ULL;
    for (__u32 i = 0; i < sizeof(classes) / sizeof(*classes); i++)
        if (size <= classes[i])
            return classes[i];
    return JULIA_LARGEST_CELL;
}

enum verdict {
    NOTHING,
    AT_ONCE,
    ASKS_MALLOC,
};

/* Fills in `r` from the allocator's arguments. */
__noinline int read_request(struct request *r, __u32 op, __u64 first, __u64 second, __u64 third)
{
    if (!r)
        return NOTHING;
    *r = (struct request){.size = first, .type = JULIA_TYPE_MALLOC};
    switch (op) {
    case JULIA_OBJECT:
        r->type = JULIA_TAG(second);
        r->size = first <= LARGEST_POOLED ? pool_cell_size(first + HEADER_SIZE)
                                          : cache_lines(first + BIG_HEADER_SIZE);
        return first <= LARGEST_POOLED ? AT_ONCE : ASKS_MALLOC;
    case JULIA_BIG:
        r->type = JULIA_TAG(second);
        r->size = cache_lines(first + BIG_HEADER_SIZE - HEADER_SIZE);
        return ASKS_MALLOC;
    case JULIA_WEAK_REF:
        *r = (struct request){.size = WEAK_REF_SIZE, .type = JULIA_TYPE_WEAK_REF};
        return AT_ONCE;
    case JULIA_BUFFER:
    case JULIA_BUFFER_GROWTH:
        *r = (struct request){.size = cache_lines(first), .type = JULIA_TYPE_BUFFER};
        r->old_size = second;
        r->owner = third;
        return ASKS_MALLOC;
    case JULIA_STRING_GROWTH: {
        __u64 length = read_word(second);

        r->size = cache_lines(first + STRING_OVERHEAD + BIG_HEADER_SIZE);
        r->old_size = cache_lines(length + STRING_OVERHEAD + BIG_HEADER_SIZE);
        r->type = JULIA_TYPE_STRING;
        /* Otherwise Julia allocates an ordinary new string, which is counted there. */
        return first > length && length + STRING_OVERHEAD > LARGEST_POOLED &&
                       !(read_word(second - HEADER_SIZE) & MARKED)
                   ? ASKS_MALLOC
                   : NOTHING;
    }
    case JULIA_CALLOC:
        r->size *= second;
        return ASKS_MALLOC;
    case JULIA_MALLOC:
    case JULIA_REALLOC:
        r->old_size = second;
        return ASKS_MALLOC;
    case JULIA_ADOPTION:
        r->type = JULIA_TYPE_BUFFER;
        return AT_ONCE;
    }
    return NOTHING;
}

/* Julia counts only the growth, and nothing for the buffer of an old-generation array. */
__noinline __u64 counted_bytes(struct request *r)
{
    if (!r || r->size < r->old_size ||
        (r->owner && (read_word(r->owner - HEADER_SIZE) & OLD_AND_MARKED) == OLD_AND_MARKED))
        return 0;
    return r->size - r->old_size;
}

static __always_inline void hold_request(const struct hit *hit, struct request *r)
{
    struct julia_thread *j = julia_thread(hit);

    if (!j)
        return;
    r->entry_sp = entry_sp_of(hit);
    r->return_address = own_return_address(hit->regs, r->entry_sp);
    if (r->entry_sp < j->outer.entry_sp &&
        may_return_to(j->outer.entry_sp, j->outer.return_address)) {
        j->inner = *r;
    } else {
        j->outer = *r;
        j->inner.entry_sp = 0;
    }
    /* The string that is about to move may still be waiting for its type. */
    if (hit->site.op == JULIA_STRING_GROWTH)
        settle_thread(&j->places, hit->process, j->pauses, ~0ULL, 0);
}

PROBE(julia_request)
{
    struct request r = {};
    enum verdict verdict =
        read_request(&r, hit->site.op, operand(hit, 0), operand(hit, 1), operand(hit, 2));

    if (verdict == NOTHING)
        return;
    r.type = type_id(gc_cycle(hit), r.type);
    /* The first task is allocated before any type exists. */
    if (!r.type && !read_word(hit->process->inherited.julia.small_types + JULIA_TAG_DATA_TYPE))
        r.type = JULIA_TYPE_FIRST_TASK;
    if (verdict == ASKS_MALLOC && hit->site.flags & JULIA_ANSWERED)
        hold_request(hit, &r);
    else if (r.size >= MAX_BLOCK_SIZE)
        count_loss(hit->control, LOSS_IMPOSSIBLE_SIZES);
    else
        count(hit, frame_of_caller(hit), r.type, TALLY_ALLOCS, hit->site.op != JULIA_ADOPTION,
              counted_bytes(&r));
}

/* Compiled code allocates nearly every object here, so this site has its own short program. */
PROBE(julia_pool)
{
    count(hit, frame_of_caller(hit), type_id(gc_cycle(hit), JULIA_TAG(operand(hit, 1))),
          TALLY_ALLOCS, 1, (__u32)operand(hit, 0));
}

PROBE(julia_answer)
{
    struct julia_thread *j = julia_thread(hit);
    __u64 result = operand(hit, 0), sp = REGS_SP(hit->regs);

    if (!j)
        return;
    struct request *held = j->inner.entry_sp > sp ? &j->inner : &j->outer, r = *held;

    held->entry_sp = 0;
    if (r.entry_sp <= sp || (hit->site.op == JULIA_ANSWER_ERROR ? (int)result != 0 : result == 0))
        return;
    if (hit->site.op == JULIA_ANSWER_USABLE_SIZE)
        r.size = result;
    count(hit, frame_here(hit, false), r.type, TALLY_ALLOCS, 1, counted_bytes(&r));
}

PROBE(julia_task)
{
    count(hit, frame_of_caller(hit), JULIA_TYPE_TASK, TALLY_TASKS, 1, 0);
}

PROBE(julia_untyped)
{
    struct julia_thread *j;

    if (!condition_holds(hit->regs, hit->site.exit.condition) || !(j = julia_thread(hit)))
        return;
    __u64 object = operand(hit, 0) + hit->site.exit.result_offset, cycle = gc_cycle(hit);

    /* One object may pass several exit sites; count it once. */
    if (!settle_thread(&j->places, hit->process, j->pauses, object, cycle))
        return;
    __u64 size = size_of_new_object(cycle, object);

    if (!size || !put_aside(hit, &j->places, object, size))
        count(hit, frame_here(hit, false), JULIA_TYPE_UNKNOWN, TALLY_ALLOCS, 1, size);
}

/* Before a collection or exit destroys headers. Also runs just after counting has stopped. */
SEC("uprobe.s") int julia_settle(struct pt_regs *regs)
{
    struct hit hit;

    if (hit_begin(&hit, regs))
        settle_all(&hit);
    return 0;
}

PROBE(julia_collected)
{
    struct julia_gc_event e = {};

    if (!condition_holds(hit->regs, hit->site.exit.condition))
        return;
    hit->process->inherited.julia.sweep = bpf_ktime_get_ns();
    if (!read_user(&e.counters, sizeof(e.counters), hit->process->inherited.julia.gc_counters))
        return;
    describe_thread(&e.event, hit->thread, EVENT_SOURCE);
    e.event.origin = ORIGIN_JULIA;
    e.event.value = read_word(hit->process->inherited.julia.heap_size);
    send_event(hit->control, &e, sizeof(e));
}
