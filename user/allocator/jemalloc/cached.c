#include "allocator/jemalloc/cached.h"

#include "allocator/free_blocks.h"
#include "processor.h"

struct cached jemalloc_cached_new(const struct copy *copy)
{
    return (struct cached){copy, g_hash_table_new(NULL, NULL), ARRAY_OF(uint64_t)};
}

void jemalloc_cached_release(struct cached *cached)
{
    g_hash_table_unref(cached->small);
    g_array_unref(cached->others);
}

/* A block's number is its address divided by its size, which no other block of that size has. */
static void *key_of(uint64_t size, uint64_t number)
{
    return GSIZE_TO_POINTER(size << (ADDRESS_BITS - 6) ^ number / 64);
}

static uint64_t bits_at(const struct cached *cached, const void *key)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(cached->small, key));
}

void jemalloc_cached_add(struct cached *cached, unsigned class, const uint64_t *blocks,
                         size_t count)
{
    if (class >= cached->copy->small_classes) {
        g_array_append_vals(cached->others, blocks, count);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t size = cached->copy->sizes[class], number = blocks[i] / size;
        void *key = key_of(size, number);

        g_hash_table_insert(cached->small, key,
                            GSIZE_TO_POINTER(bits_at(cached, key) | 1ULL << number % 64));
    }
}

void jemalloc_cached_mark(const struct cached *cached, struct slab *slab)
{
    uint64_t number = slab->start / slab->size, bits = 0;

    for (uint32_t i = 0; i < slab->count; i++, number++) {
        if (i == 0 || number % 64 == 0)
            bits = bits_at(cached, key_of(slab->size, number));
        slab->free[i / 64] |= (bits >> number % 64 & 1) << i % 64;
    }
    slab_mark_cached(slab, cached->others);
}
