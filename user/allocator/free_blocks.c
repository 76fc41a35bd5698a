#include "allocator/free_blocks.h"

bool slab_mark_free(struct slab *slab, uint64_t address)
{
    uint64_t into = address - slab->start, index = into / slab->size;

    if (index >= slab->count || into % slab->size || slab_is_free(slab, index))
        return false;
    slab->free[index / 64] |= 1ULL << index % 64;
    return true;
}

uint64_t slab_count_free(const struct slab *slab)
{
    uint64_t count = 0;

    for (size_t i = 0; i < SLAB_WORDS(slab->count); i++)
        count += __builtin_popcountll(slab->free[i]);
    return count;
}

bool slab_mark_list(struct slab *slab, struct space *space, uint64_t head)
{
    while (head && slab_mark_free(slab, head))
        head = space_word(space, head);
    return !head;
}

void cached_add(GArray *cached, uint64_t address)
{
    g_array_append_val(cached, address);
}

bool cached_add_list(GArray *cached, struct space *space, uint64_t head, uint64_t most)
{
    uint64_t landmark = 0;

    for (uint64_t count = 1; head && head % 8 == 0 && head != landmark && count <= most; count++) {
        cached_add(cached, head);
        /* Brent's method: a list that loops comes back to a landmark that moves ever more rarely.
         */
        if (!(count & (count - 1)))
            landmark = head;
        if (!space_read(space, head, &head, sizeof(head)))
            return false;
    }
    return !head;
}

void cached_sort(GArray *cached)
{
    g_array_sort(cached, compare_starts);
}

bool cached_contains(const GArray *cached, uint64_t address)
{
    const uint64_t *last = last_starting_by(cached, address);

    return last && *last == address;
}

void slab_mark_cached(struct slab *slab, const GArray *cached)
{
    const uint64_t *all = (const uint64_t *)cached->data;
    const uint64_t *last = last_starting_by(cached, slab_block(slab, slab->count).start - 1);

    for (size_t i = last ? last - all + 1 : 0; i > 0 && all[i - 1] >= slab->start; i--)
        slab_mark_free(slab, all[i - 1]);
}
