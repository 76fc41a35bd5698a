/* Each thread's state. The image has no thread-local storage, so a table stands in. */
#include "image.h"
#include "processor.h"

#define WAYS 8
#define SLOT_BYTES (1 << THREAD_SLOT_SHIFT)
/* The ways of the last slots run on into a page of their own. */
#define SLOTS ((1 << THREAD_SLOT_BITS) + PAGE_BYTES / SLOT_BYTES)

static union slot {
    struct thread thread;
    char line[SLOT_BYTES];
} threads[SLOTS] __attribute__((aligned(PAGE_BYTES)));
EXPORT_AS(SAMPLER_THREADS, threads);

_Static_assert(sizeof(union slot) == SLOT_BYTES &&
                   offsetof(struct thread, units_left) == UNITS_LEFT_OFFSET &&
                   offsetof(struct thread, owner) == OWNER_OFFSET,
               "the stubs know these");

uint32_t *undoing_threads(void)
{
    return (uint32_t *)(threads + SLOTS) - 1;
}

static bool claim(struct thread *thread, uintptr_t old, uintptr_t self)
{
    return __atomic_compare_exchange_n(&thread->owner, &old, self, false, __ATOMIC_RELAXED,
                                       __ATOMIC_RELAXED);
}

/*
 * Threads end unseen, so a full set gives up a slot. Gaps are memoryless: the new owner can go on
 * with the countdown, and the old one, if it lives, with any other.
 */
static struct thread *steal(union slot *ways, uintptr_t self)
{
    static unsigned turn;
    unsigned first = __atomic_add_fetch(&turn, 1, __ATOMIC_RELAXED);

    for (unsigned i = 0; i < WAYS; i++) {
        struct thread *thread = &ways[(first + i) % WAYS].thread;

        if (!thread->is_inside && claim(thread, thread->owner, self))
            return thread;
    }
    return &ways->thread;
}

struct thread *this_thread(void)
{
    uintptr_t self = thread_pointer();
    union slot *ways = &threads[hash_address(self, THREAD_FACTOR, THREAD_SLOT_BITS)];

    for (int i = 0; i < WAYS; i++) {
        uintptr_t owner = __atomic_load_n(&ways[i].thread.owner, __ATOMIC_RELAXED);

        if (LIKELY(owner == self) || (!owner && claim(&ways[i].thread, 0, self)))
            return &ways[i].thread;
    }
    return steal(ways, self);
}

/* Not the processor's clock, which seccomp's strict mode forbids. */
uint64_t process_salt(void)
{
    return (uint64_t)__atomic_load_n(&control.salt, __ATOMIC_RELAXED) << 32;
}

uint64_t new_seed(void)
{
    return thread_pointer();
}
