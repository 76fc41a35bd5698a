/* The blocks that were picked and are still live, so that only their frees cost a probe. */
#include "sampler.h"

#define SLOTS 8
/* A block found no slot, so from then on every free that falls in the bucket is reported. */
#define OVERFLOWED 0x80

/* Apart from the slots, so that the usual free reads only this, which stays in the cache. */
uint8_t bucket_loads[1 << BUCKET_BITS];
static void *slots[1 << BUCKET_BITS][SLOTS];

static bool replace(size_t bucket, void *old, void *new)
{
    for (int i = 0; i < SLOTS; i++) {
        void *expected = old;

        if (__atomic_load_n(&slots[bucket][i], __ATOMIC_RELAXED) == old &&
            __atomic_compare_exchange_n(&slots[bucket][i], &expected, new, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
            return true;
    }
    return false;
}

void remember(void *block)
{
    size_t bucket = bucket_of(block);

    /* It is there already if its last life ended by a call that we do not see. */
    if (replace(bucket, block, block))
        return;
    if (replace(bucket, NULL, block))
        __atomic_add_fetch(&bucket_loads[bucket], 1, __ATOMIC_RELAXED);
    else
        __atomic_or_fetch(&bucket_loads[bucket], OVERFLOWED, __ATOMIC_RELAXED);
}

bool report_free(void *block)
{
    size_t bucket = bucket_of(block);

    if (!block)
        return false;
    if (replace(bucket, block, NULL))
        __atomic_sub_fetch(&bucket_loads[bucket], 1, __ATOMIC_RELAXED);
    else if (!(__atomic_load_n(&bucket_loads[bucket], __ATOMIC_RELAXED) & OVERFLOWED))
        return false;
    SAMPLER_FREED(block);
    return true;
}

void report_kept(void *block)
{
    remember(block);
    SAMPLER_KEPT(block);
}
