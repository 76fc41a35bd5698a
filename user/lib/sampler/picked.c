/* The blocks that were picked and are still live, so that only their frees cost a probe. */
#include "sampler.h"

#define SLOTS 8
/* Set once a bucket's slots overflow; from then on every free in that bucket is reported. */
#define OVERFLOWED 0x80

/* Separate from the slots, so that a typical free reads only this array, which stays cached. */
uint8_t bucket_loads[1 << BUCKET_BITS];
#ifdef INJECTED
EXPORT_AS(SAMPLER_BUCKET_LOADS, bucket_loads);
#endif
/* Few buckets ever need a second slot, so picks touch the pages of the first alone. */
static void *slots[SLOTS][1 << BUCKET_BITS];
static bool has_spilled[1 << BUCKET_BITS];

static bool replace(size_t bucket, void *old, void *new)
{
    int used = __atomic_load_n(&has_spilled[bucket], __ATOMIC_RELAXED) ? SLOTS : 1;

    for (int i = 0; i < used; i++) {
        void *expected = old;

        if (__atomic_load_n(&slots[i][bucket], __ATOMIC_RELAXED) == old &&
            __atomic_compare_exchange_n(&slots[i][bucket], &expected, new, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
            return true;
    }
    return false;
}

static bool insert(size_t bucket, void *block)
{
    if (replace(bucket, NULL, block))
        return true;
    __atomic_store_n(&has_spilled[bucket], true, __ATOMIC_RELAXED);
    return replace(bucket, NULL, block);
}

void remember(void *block)
{
    size_t bucket = bucket_of(block);

    /* The address is already there if its previous block was freed by a call that we do not see. */
    if (replace(bucket, block, block))
        return;
    if (insert(bucket, block))
        __atomic_add_fetch(&bucket_loads[bucket], 1, __ATOMIC_RELAXED);
    else
        __atomic_or_fetch(&bucket_loads[bucket], OVERFLOWED, __ATOMIC_RELAXED);
}

bool is_picked(void *block)
{
    return replace(bucket_of(block), block, block);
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
    report_freed(block);
    return true;
}

void report_kept(void *block)
{
    remember(block);
    SAMPLER_KEPT(block);
}
