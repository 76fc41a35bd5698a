/* A block is picked if a random point falls in it. The gaps between points are exponential. */
#include <sys/auxv.h>

#include "chance.h"
#include "sampler.h"

/* A thread rereads the mean at least this often, to notice that allocprof has attached. */
#define IDLE_UNITS 16384
#define FORK_PATIENCE 1000000000 /* turns of a loop: about half a second */

/* In .data, as the kernel finds a semaphore by its place in the file. */
SITE volatile uint16_t SAMPLER_MEAN[SAMPLER_MEAN_BITS]
    __attribute__((section(".data"), aligned(64)));

__thread size_t units_left;

static __thread struct {
    uint64_t random;
    struct gap gap;
} thread;

static uint64_t streams;

static struct {
    int under_way;
    bool are_held;
} forks;

static uint64_t draw(void)
{
    if (!thread.random) {
        /* The first eight bytes are the stack's canary. */
        const unsigned char *seed = (const unsigned char *)getauxval(AT_RANDOM);

        for (int i = 8; seed && i < 16; i++)
            thread.random = thread.random << 8 | seed[i];
        thread.random = scramble(thread.random + __atomic_add_fetch(&streams, 1, __ATOMIC_RELAXED));
    }
    return scramble(thread.random += 0x9e3779b97f4a7c15ULL);
}

static uint32_t current_mean(void)
{
    uint32_t mean = 0;

    for (int bit = 0; bit < SAMPLER_MEAN_BITS; bit++)
        mean |= (uint32_t)(SAMPLER_MEAN[bit] != 0) << bit;
    return mean;
}

static bool is_attached(void)
{
    typedef uint64_t __attribute__((may_alias)) four_bits;
    uint64_t any = 0;

    for (int i = 0; i < SAMPLER_MEAN_BITS / 4; i++)
        any |= ((const volatile four_bits *)SAMPLER_MEAN)[i];
    return any;
}

uint32_t cross_gap(struct gap *gap, size_t *left, size_t size)
{
    uint32_t mean = is_attached() ? current_mean() : 0;
    bool is_same = mean == gap->mean;

    gap->mean = mean;
    if (!mean) {
        *left = IDLE_UNITS;
        return 0;
    }
    /* Gaps are memoryless, so draw a new one for the part that no earlier gap covers. */
    size_t uncovered = is_same ? size - *left : size;
    bool is_picked = (is_same && gap->ends_at_point) || exponential(draw(), mean) <= uncovered;
    uint64_t length = exponential(draw(), mean), most = IDLE_UNITS + mean / 4;

    gap->ends_at_point = length < most;
    *left = length < most ? length : most;
    return is_picked ? mean : 0;
}

void begin_slowly(struct call *call)
{
    call->mean = cross_gap(&thread.gap, &units_left, call->size);
    if (IS_INJECTED && thread.gap.mean)
        resume_python();
}

void report_pick(pick_site *site, void *block, size_t size, uint32_t mean)
{
    uint64_t chance = chance_of_point(size + 1, mean);

    remember(block);
    site(block, size, divide_by_chance(1, chance, draw()), divide_by_chance(size, chance, draw()));
}

void hold_forks(bool holds)
{
    __atomic_store_n(&forks.are_held, holds, __ATOMIC_SEQ_CST);
    for (long i = 0; holds && i < FORK_PATIENCE; i++)
        if (!__atomic_load_n(&forks.under_way, __ATOMIC_SEQ_CST))
            break;
}

static void in_parent(void)
{
    __atomic_sub_fetch(&forks.under_way, 1, __ATOMIC_SEQ_CST);
}

static void before_fork(void)
{
    __atomic_add_fetch(&forks.under_way, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&forks.are_held, __ATOMIC_SEQ_CST)) {
        in_parent();
        while (__atomic_load_n(&forks.are_held, __ATOMIC_SEQ_CST))
            continue;
        __atomic_add_fetch(&forks.under_way, 1, __ATOMIC_SEQ_CST);
    }
    /* Otherwise a parent and its children would all pick the same blocks. */
    __atomic_add_fetch(&streams, 1, __ATOMIC_RELAXED);
}

static void in_child(void)
{
    forks.under_way = forks.are_held = 0;
    streams = scramble(streams);
    thread.random = 0;
    thread.gap.ends_at_point = false;
    python_after_fork();
    /* Unless the fork came from inside the allocator. */
    if (units_left < SIZE_MAX / 2)
        units_left = 0;
}

/* glibc has only the first in its shared library, and musl only the second. */
extern int __register_atfork(void (*)(void), void (*)(void), void (*)(void), void *)
    __attribute__((weak, visibility("default")));
extern int pthread_atfork(void (*)(void), void (*)(void), void (*)(void))
    __attribute__((weak, visibility("default")));

__attribute__((constructor)) static void watch_forks(void)
{
    if (__register_atfork)
        __register_atfork(before_fork, in_parent, in_child, NULL);
    else if (pthread_atfork)
        pthread_atfork(before_fork, in_parent, in_child);
}
