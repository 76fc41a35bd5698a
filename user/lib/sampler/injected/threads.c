/* Each thread's state. The image has no thread-local storage, so a table stands in. */
#include "interface.h"
#include "lib/sampler/sampler.h"

#define SLOTS (1 << THREAD_SLOT_BITS)
#define WAYS 8

SITE struct sampler_control SAMPLER_CONTROL;

SITE union {
    struct thread thread;
    char line[THREAD_SLOT_BYTES];
} SAMPLER_THREADS[SLOTS] __attribute__((aligned(4096)));

uint64_t new_seed(void)
{
    return __builtin_ia32_rdtsc();
}

struct thread *this_thread(void)
{
    return &SAMPLER_THREADS[0].thread;
}
