/* Each thread's state, and its own stream of random numbers. */
#include <sys/auxv.h>

#include "lib/sampler/chance.h"
#include "lib/sampler/sampler.h"

__thread struct thread thread_state;

static uint64_t streams;

uint64_t process_salt(void)
{
    return 0;
}

uint64_t new_seed(void)
{
    const unsigned char *random = (const unsigned char *)getauxval(AT_RANDOM);
    uint64_t seed = 0;

    /* The first eight bytes are the stack's canary. */
    for (int i = 8; random && i < 16; i++)
        seed = seed << 8 | random[i];
    return seed + __atomic_add_fetch(&streams, 1, __ATOMIC_RELAXED);
}

/* Otherwise a parent and its children would all pick the same blocks. */
static void before_fork(void)
{
    __atomic_add_fetch(&streams, 1, __ATOMIC_RELAXED);
}

static void in_child(void)
{
    streams = scramble(streams);
    thread_state = (struct thread){.is_inside = thread_state.is_inside};
    python_after_fork();
}

/* glibc has only the first in its shared library, and musl only the second. */
extern int __register_atfork(void (*)(void), void (*)(void), void (*)(void), void *)
    __attribute__((weak, visibility("default")));
extern int pthread_atfork(void (*)(void), void (*)(void), void (*)(void))
    __attribute__((weak, visibility("default")));

__attribute__((constructor)) static void watch_forks(void)
{
    if (__register_atfork)
        __register_atfork(before_fork, NULL, in_child, NULL);
    else if (pthread_atfork)
        pthread_atfork(before_fork, NULL, in_child);
}
