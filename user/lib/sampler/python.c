/*
 * Hooks on CPython's object and memory allocators, for the small blocks that they serve without
 * malloc. A pick is served by malloc, whose hooks then see its free.
 *
 * The hooks run under the GIL, so their countdown needs no thread-local storage. Interpreters with
 * GILs of their own race for it, which makes their figures rough.
 */
#include "python.h"

#define MAX_SMALL_SIZE 512
#define LONGEST_COUNTDOWN 16384 /* where the end of a window must be noticed */
#define PYMALLOC (SAMPLER_PYTHON_LINK.setup.pymalloc)

void *SAMPLER_PYTHON_HOOK;
struct python_link SAMPLER_PYTHON_LINK;

static struct gap gap;
static size_t gap_left;

/* The last pick, which may become an object. The next call takes the slow path, to look. */
static struct {
    void *block;
    size_t size, gap_left;
    enum python_domain domain;
} unfilled;

/* pymalloc leaves the others to malloc, and so to the sampling there. */
INLINE bool is_small(size_t size)
{
    return size - 1 < MAX_SMALL_SIZE;
}

INLINE bool gap_covers(size_t size)
{
    size_t left = __atomic_load_n(&gap_left, __ATOMIC_RELAXED);

    if (!LIKELY(size < left))
        return false;
    gap_left = left - size - 1;
    return true;
}

static void settle_unfilled(const struct turn *turn, bool is_attached)
{
    void *block = __atomic_exchange_n(&unfilled.block, NULL, __ATOMIC_RELAXED);

    if (!block)
        return;
    gap_left = unfilled.gap_left;
    if (!is_attached || turn->is_new_owner || !may_be_picked(block))
        return;
    if (turn->may_end && is_small(unfilled.size) && is_picked(block))
        guard_pick(block, unfilled.size, unfilled.domain);
    /* In a short window, the probe of the next pick or of the free finds the type. */
    if (turn->stretch == 1 && unfilled.domain == DOMAIN_OBJECTS)
        SAMPLER_PYTHON_FILLED(block);
}

static void await_filling(void *block, size_t size, enum python_domain domain)
{
    unfilled.gap_left = gap_left;
    unfilled.size = size;
    unfilled.domain = domain;
    unfilled.block = block;
    gap_left = 0;
}

static uint32_t cross(const struct turn *turn, uint32_t mean, size_t size)
{
    uint32_t picked = cross_gap_at(mean, &gap, &gap_left, size);

    if (turn->may_end && gap_left > LONGEST_COUNTDOWN) {
        gap_left = LONGEST_COUNTDOWN;
        gap.ends_at_point = false;
    }
    SAMPLER_PYTHON_LINK.bytes += (gap_left + size) * turn->stretch;
    return picked;
}

struct request {
    struct turn turn;
    uint32_t mean; /* 0 if the block is not picked */
};

static struct request begin_request(size_t size)
{
    uint32_t mean = current_mean();
    struct request request = {begin_turn(), 0};
    const struct turn *turn = &request.turn;

    settle_unfilled(turn, mean);
    if (!gap_covers(size))
        request.mean = cross(turn, mean / turn->stretch, size);
    if (turn->phase != WINDOW_OPEN)
        request.mean = 0;
    if (!mean) {
        release_free_lists();
        python_rest();
    } else if (turn->phase == WINDOW_OVER) {
        SAMPLER_PYTHON_FILLED(NULL);
        open_free_lists();
        python_rest();
    } else {
        close_free_lists();
    }
    return request;
}

/* Until end_watch(), malloc's hooks pick nothing. Returns the thread's countdown. */
static size_t begin_watch(struct thread *thread)
{
    size_t left = thread->units_left;

    thread->units_left = SIZE_MAX;
    return left;
}

/* Whether malloc's hooks have seen a call. */
static bool end_watch(struct thread *thread, size_t left)
{
    bool has_seen = thread->units_left != SIZE_MAX;

    thread->units_left = left;
    return has_seen;
}

/*
 * A block from malloc, or NULL. It is zeroed, or a buffer would pass for the object that had the
 * memory before.
 */
static void *serve_pick(void *context, size_t size, enum python_domain domain,
                        const struct request *request)
{
    struct thread *thread = this_thread();
    size_t left = begin_watch(thread);
    void *block = PYMALLOC.calloc(context, 1, MAX_SMALL_SIZE + 1);

    if (!end_watch(thread, left) || !block) {
        PYMALLOC.free(context, block);
        return NULL;
    }
    report_python_pick(block, size, request->mean, request->turn.stretch);
    await_filling(block, size, domain);
    return block;
}

/* NULL if the block is not picked. */
static void *pick(void *context, size_t size, enum python_domain domain)
{
    struct request request = begin_request(size);
    void *block = request.mean ? serve_pick(context, size, domain, &request) : NULL;

    end_turn(&request.turn);
    return block;
}

/* malloc's hooks may have picked the block, but cannot tell when it holds an object. */
static void *note_large(void *block, size_t size, enum python_domain domain)
{
    if (domain == DOMAIN_OBJECTS && may_be_picked(block))
        await_filling(block, size, domain);
    return block;
}

/* So that a large block does not take the place of the last pick. */
static void settle_before_large(void)
{
    if (!unfilled.block)
        return;
    struct turn turn = begin_turn();

    settle_unfilled(&turn, current_mean());
    end_turn(&turn);
}

__attribute__((noinline)) static void *malloc_slowly(void *context, size_t size,
                                                     enum python_domain domain)
{
    if (!is_small(size)) {
        settle_before_large();
        return note_large(PYMALLOC.malloc(context, size), size, domain);
    }
    return pick(context, size, domain) ?: PYMALLOC.malloc(context, size);
}

__attribute__((noinline)) static void *calloc_slowly(void *context, size_t count, size_t size,
                                                     enum python_domain domain)
{
    if (!is_small(count * size)) {
        settle_before_large();
        return note_large(PYMALLOC.calloc(context, count, size), count * size, domain);
    }
    return pick(context, count * size, domain) ?: PYMALLOC.calloc(context, count, size);
}

/* A block that came from malloc stays with malloc, and with its sampling, however small it gets. */
static void *realloc_at_point(void *context, void *old, size_t size, enum python_domain domain,
                              const struct request *request)
{
    struct thread *thread = this_thread();
    size_t left = begin_watch(thread);
    char *block = PYMALLOC.realloc(context, old, size);

    if (end_watch(thread, left)) {
        struct call call = begin_call(thread, size);

        return note_large(end_call(&call, block), 0, domain);
    }
    volatile char *picked = block ? serve_pick(context, size, domain, request) : NULL;

    if (!picked)
        return block;
    for (size_t i = 0; i < size; i++)
        picked[i] = block[i];
    PYMALLOC.free(context, block);
    return (void *)picked;
}

__attribute__((noinline)) static void *realloc_slowly(void *context, void *old, size_t size,
                                                      enum python_domain domain)
{
    if (!old)
        return malloc_slowly(context, size, domain);
    if (!is_small(size)) {
        settle_before_large();
        return note_large(PYMALLOC.realloc(context, old, size), size, domain);
    }
    struct request request = begin_request(size);
    void *block = request.mean ? realloc_at_point(context, old, size, domain, &request)
                               : PYMALLOC.realloc(context, old, size);

    end_turn(&request.turn);
    return block;
}

#define DEFINE_HOOKS(name, domain)                                       \
    static void *name##_malloc(void *context, size_t size)               \
    {                                                                    \
        if (LIKELY(is_small(size)) && gap_covers(size))                  \
            return PYMALLOC.malloc(context, size);                       \
        return malloc_slowly(context, size, domain);                     \
    }                                                                    \
    static void *name##_calloc(void *context, size_t count, size_t size) \
    {                                                                    \
        if (LIKELY(is_small(count * size)) && gap_covers(count * size))  \
            return PYMALLOC.calloc(context, count, size);                \
        return calloc_slowly(context, count, size, domain);              \
    }                                                                    \
    static void *name##_realloc(void *context, void *old, size_t size)   \
    {                                                                    \
        if (LIKELY(is_small(size)) && gap_covers(size))                  \
            return PYMALLOC.realloc(context, old, size);                 \
        return realloc_slowly(context, old, size, domain);               \
    }

DEFINE_HOOKS(memory, DOMAIN_MEMORY)
DEFINE_HOOKS(objects, DOMAIN_OBJECTS)

struct python_allocator python_hooks(enum python_domain domain)
{
    bool is_memory = domain == DOMAIN_MEMORY;

    return (struct python_allocator){NULL, is_memory ? memory_malloc : objects_malloc,
                                     is_memory ? memory_calloc : objects_calloc,
                                     is_memory ? memory_realloc : objects_realloc, PYMALLOC.free};
}

void python_wake(void)
{
    if (!gap.mean)
        gap_left = 0;

    struct request request = begin_request(0);

    end_turn(&request.turn);
}

void python_after_fork(void)
{
    gap.ends_at_point = false;
    gap_left = 0;
    unfilled.block = NULL;
}
