/*
 * Hooks on CPython's object and memory allocators, which serve small blocks without malloc. They
 * run under the GIL, so their countdown needs no thread-local storage. Interpreters with GILs of
 * their own race for it, which makes their figures rough.
 */
#include <dlfcn.h>
#include <errno.h>

#include "sampler.h"

#define IS_INJECTED false

#define OLDEST_VERSION 0x030b0000
#define MAX_SMALL_SIZE 512 /* pymalloc leaves larger blocks to malloc */
#define LAST_TYPE_WORD 5   /* an object begins 0, 2 or 4 words into its block */

/* PyMemAllocatorDomain and PyMemAllocatorEx. */
enum domain {
    MEMORY = 1,
    OBJECTS
};

struct allocator {
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t size);
    void *(*realloc)(void *context, void *block, size_t size);
    void (*free)(void *context, void *block);
};

typedef void access_function(enum domain domain, struct allocator *allocator);

SITE void *SAMPLER_PYTHON_HOOK;

static struct allocator originals[OBJECTS + 1];
static enum state {
    UNKNOWN,
    RESTING,
    CHANGING,
    HOOKED
} state;
static access_function *get_allocator, *set_allocator;
static struct gap gap;
static size_t gap_left;
/* A pick that may become an object. While there is one, its successor takes the slow path. */
static void *unfilled;
static size_t gap_left_after_unfilled;

static void rest(void);

static void report_filled(void)
{
    void *block = unfilled ? __atomic_exchange_n(&unfilled, NULL, __ATOMIC_RELAXED) : NULL;

    if (!block)
        return;
    gap_left = gap_left_after_unfilled;
    SAMPLER_PYTHON_FILLED(block);
}

INLINE bool gap_covers(size_t size)
{
    size_t left = __atomic_load_n(&gap_left, __ATOMIC_RELAXED);

    if (!LIKELY(size < left))
        return false;
    gap_left = left - size - 1;
    return true;
}

struct request {
    size_t size;
    uint32_t mean;      /* 0 if the block is not picked */
    size_t native_left; /* the thread's countdown for malloc */
    bool hides_malloc, is_outermost;
};

/*
 * Each byte must be counted once. Where a call is likely to go on to malloc, that is hidden from
 * the sampling there. Where a small one turns out to, the sampling there stands in for ours.
 */
static struct request begin_request(size_t size, bool hides_malloc)
{
    bool was_attached = gap.mean;

    if (!IS_INJECTED)
        SAMPLER_PYTHON_HOOK = originals;
    report_filled();

    struct request request = {size, gap_covers(size) ? 0 : cross_gap(&gap, &gap_left, size),
                              this_thread()->units_left, hides_malloc, false};

    if (IS_INJECTED && was_attached && !gap.mean)
        rest();
    if (hides_malloc)
        request.is_outermost = enter_allocator(this_thread());
    return request;
}

static void *end_request(const struct request *request, enum domain domain, void *block)
{
    leave_allocator(this_thread(), request->is_outermost);
    if (!request->mean || !block ||
        (!request->hides_malloc && this_thread()->units_left != request->native_left))
        return block;
    report_pick(SAMPLER_PYTHON_PICKED, block, request->size, request->mean);
    if (domain == OBJECTS) {
        gap_left_after_unfilled = gap_left;
        gap_left = 0;
        unfilled = block;
    }
    return block;
}

__attribute__((noinline)) static void *malloc_slowly(void *context, size_t size, enum domain domain)
{
    struct request request = begin_request(size, size > MAX_SMALL_SIZE);
    void **block = originals[domain].malloc(context, size);

    /* Or a buffer would pass for the object that had the block before. */
    for (size_t i = 1; request.mean && block && i <= LAST_TYPE_WORD && i < size / 8; i += 2)
        block[i] = NULL;
    return end_request(&request, domain, block);
}

static void *calloc_slowly(void *context, size_t count, size_t size, enum domain domain)
{
    struct request request = begin_request(count * size, true);

    return end_request(&request, domain, originals[domain].calloc(context, count, size));
}

static bool note_python_free(void *block)
{
    if (!may_be_picked(block))
        return false;
    report_filled();
    return report_free(block);
}

static void *realloc_slowly(void *context, void *old, size_t size, enum domain domain)
{
    struct request request = begin_request(size, true);
    bool was_picked = note_python_free(old);
    void *block = originals[domain].realloc(context, old, size);

    if (was_picked && !block)
        report_kept(old);
    return end_request(&request, domain, block);
}

__attribute__((noinline)) static void free_slowly(void *context, void *block, enum domain domain)
{
    note_python_free(block);
    originals[domain].free(context, block);
}

#define DEFINE_HOOKS(name, domain)                                                              \
    static void *name##_malloc(void *context, size_t size)                                      \
    {                                                                                           \
        if (LIKELY(size <= MAX_SMALL_SIZE) && gap_covers(size))                                 \
            return originals[domain].malloc(context, size);                                     \
        return malloc_slowly(context, size, domain);                                            \
    }                                                                                           \
    static void *name##_calloc(void *context, size_t count, size_t size)                        \
    {                                                                                           \
        return calloc_slowly(context, count, size, domain);                                     \
    }                                                                                           \
    static void *name##_realloc(void *context, void *old, size_t size)                          \
    {                                                                                           \
        return realloc_slowly(context, old, size, domain);                                      \
    }                                                                                           \
    static void name##_free(void *context, void *block)                                         \
    {                                                                                           \
        if (may_be_picked(block))                                                               \
            free_slowly(context, block, domain);                                                \
        else                                                                                    \
            originals[domain].free(context, block);                                             \
    }                                                                                           \
    static struct allocator name##_hooks = {NULL, name##_malloc, name##_calloc, name##_realloc, \
                                            name##_free}

DEFINE_HOOKS(memory, MEMORY);
DEFINE_HOOKS(objects, OBJECTS);

static void *find_global(const char *name)
{
    void *symbol = dlsym(RTLD_DEFAULT, name);

    while (!symbol && dlerror())
        continue;
    return symbol;
}

/* Their context stays, so a thread may use any mix of old and new functions: no GIL is needed. */
static bool replace_allocators(const struct allocator *old_objects, struct allocator *memory,
                               struct allocator *objects)
{
    struct allocator now;

    /* Else there is another hook, such as tracemalloc's, which will put back what it found. */
    get_allocator(OBJECTS, &now);
    if (now.context || now.malloc != old_objects->malloc)
        return false;
    set_allocator(MEMORY, memory);
    set_allocator(OBJECTS, objects);
    return true;
}

void resume_python(void)
{
    enum state resting = RESTING;

    if (state != RESTING || !__atomic_compare_exchange_n(&state, &resting, CHANGING, false,
                                                         __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
        return;
    gap_left = 0;

    bool is_hooked = replace_allocators(&originals[OBJECTS], &memory_hooks, &objects_hooks);

    /* A Python that is yet to start replaces the hooks if it is told to use another allocator. */
    SAMPLER_PYTHON_HOOK = is_hooked && IS_INJECTED ? originals : NULL;
    __atomic_store_n(&state, is_hooked ? HOOKED : RESTING, __ATOMIC_RELEASE);
}

/* Even idle hooks cost several percent, as Python no longer runs its inlined allocator. */
static void rest(void)
{
    if (state != HOOKED ||
        !replace_allocators(&objects_hooks, &originals[MEMORY], &originals[OBJECTS]))
        return;
    SAMPLER_PYTHON_HOOK = NULL;
    __atomic_store_n(&state, RESTING, __ATOMIC_RELEASE);
}

static bool find_allocators(void)
{
    const unsigned long *version = find_global("Py_Version");

    /* The last is in builds without a GIL. */
    if (!version || *version < OLDEST_VERSION || find_global("PyUnstable_Module_SetGIL") ||
        !(get_allocator = find_global("PyMem_GetAllocator")) ||
        !(set_allocator = find_global("PyMem_SetAllocator")))
        return false;
    get_allocator(MEMORY, &originals[MEMORY]);
    get_allocator(OBJECTS, &originals[OBJECTS]);
    return !originals[MEMORY].context && !originals[OBJECTS].context;
}

void hook_python(void)
{
    if (state == UNKNOWN && find_allocators())
        __atomic_store_n(&state, RESTING, __ATOMIC_RELEASE);
    resume_python();
}

void python_after_fork(void)
{
    gap.ends_at_point = false;
    gap_left = 0;
    unfilled = NULL;
}

#ifndef INJECTED
__attribute__((constructor)) static void hook_at_start(void)
{
    int saved = errno;

    hook_python();
    errno = saved;
}
#endif
