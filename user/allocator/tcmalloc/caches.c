/* The free blocks that their spans count as handed out. */
#include "allocator/free_blocks.h"
#include "allocator/tcmalloc/state.h"

#define LONGEST_LIST 65536
#define IN_FLIGHT 1 /* a list's length is stored a moment before or after its head */

struct thread_list {
    uint64_t head;
    uint32_t length, counters[3], size;
};

/* ---- Finding the threads' caches, each of which begins with a list for each class ---- */

static bool is_thread_cache(const struct copy *copy, uint64_t address)
{
    struct thread_list list;

    for (unsigned i = 1; i < copy->class_count; i++)
        if (address % 8 ||
            !space_read(copy->space, address + i * sizeof(list), &list, sizeof(list)) ||
            list.size != copy->classes.size[i])
            return false;
    return true;
}

static void find_thread_caches(void *data, uint64_t address G_GNUC_UNUSED, const uint64_t *words,
                               size_t count)
{
    struct copy *copy = data;

    for (size_t i = 0; i < count; i++) {
        const struct vma *mapping = words[i] ? space_mapping_at(copy->space, words[i]) : NULL;

        if (mapping && mapping->is_anonymous && !spans_look_up(copy, words[i]) &&
            is_thread_cache(copy, words[i]))
            g_array_append_val(copy->thread_caches, words[i]);
    }
}

bool caches_find(struct copy *copy, const struct loaded_file *file)
{
    space_visit(copy->space, file->data, find_thread_caches, copy);
    return copy->thread_caches->len > 0;
}

/* ---- Their blocks ---- */

struct listing {
    const struct copy *copy;
    GArray *cached;
    struct heap_sink *sink;
};

static bool is_of_class(const struct copy *copy, uint64_t address, unsigned size_class)
{
    struct range block = spans_block_at(copy, address);

    return block.end - block.start == copy->classes.size[size_class];
}

/*
 * Returns whether the list ends about where its length says. A block that was taken off meanwhile
 * has the program's data for a link, so of any other list only the likely part is added.
 */
static bool add_list(struct listing *listing, unsigned size_class, uint64_t head, uint32_t length)
{
    GArray *cached = listing->cached;
    guint end = cached->len;
    uint32_t most = MIN(length, LONGEST_LIST) + IN_FLIGHT;

    if (cached_add_list(cached, listing->copy->space, head, most) &&
        cached->len - end + IN_FLIGHT >= length)
        return true;
    while (end < cached->len &&
           is_of_class(listing->copy, g_array_index(cached, uint64_t, end), size_class))
        end++;
    g_array_set_size(cached, end);
    return false;
}

static void note_missing(struct listing *listing, unsigned size_class, uint32_t blocks)
{
    listing->sink->usage.missing +=
        (int64_t)CLAMP(blocks, 1, LONGEST_LIST) * listing->copy->classes.size[size_class];
}

static void add_thread_list(struct listing *listing, uint64_t cache, unsigned size_class)
{
    struct space *space = listing->copy->space;
    struct thread_list list;

    for (int i = 0; i < TRIES; i++) {
        space_read(space, cache + size_class * sizeof(list), &list, sizeof(list));
        if (add_list(listing, size_class, list.head, list.length))
            return;
        space_drop_cache(space);
    }
    note_missing(listing, size_class, list.length);
}

/* The slots are a stack, so the lower ones stay as they are while the upper ones are read again. */
static void add_batches(struct listing *listing, unsigned size_class)
{
    const struct copy *copy = listing->copy;
    uint32_t batch = copy->classes.batch[size_class];
    struct central_list list;

    for (uint32_t slot = 0, failures = 0; slot < TRANSFER_SLOTS;) {
        space_read(copy->space, copy->central + size_class * sizeof(list), &list, sizeof(list));
        if (slot >= list.used_slots)
            return;
        if (add_list(listing, size_class, list.slots[slot].head, batch)) {
            slot++;
        } else if (++failures < TRIES) {
            space_drop_cache(copy->space);
        } else {
            note_missing(listing, size_class, batch);
            slot++;
        }
    }
}

/* The cache of a thread that has ended may be among them. Its lists are empty. */
static void add_thread_caches(struct listing *listing, GArray *records)
{
    const struct copy *copy = listing->copy;
    g_autoptr(GArray) queue = g_array_copy(copy->thread_caches);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    /* The links to both neighbours follow the lists, at places that vary by release. */
    uint64_t rest[8];

    for (guint i = 0; i < queue->len; i++) {
        uint64_t address = g_array_index(queue, uint64_t, i);
        uint64_t lists_end = address + copy->class_room * sizeof(struct thread_list);

        if (!g_hash_table_add(seen, GSIZE_TO_POINTER(address)) || !is_thread_cache(copy, address))
            continue;
        ranges_add(records, (struct range){address, lists_end});
        space_read(copy->space, lists_end, rest, sizeof(rest));
        g_array_append_vals(queue, rest, G_N_ELEMENTS(rest));
        for (unsigned size_class = 1; size_class < copy->class_count; size_class++)
            add_thread_list(listing, address, size_class);
    }
}

GArray *caches_list_blocks(const struct copy *copy, GArray *records, struct heap_sink *sink)
{
    struct listing listing = {copy, ARRAY_OF(uint64_t), sink};

    space_drop_cache(copy->space);
    add_thread_caches(&listing, records);
    for (unsigned size_class = 1; size_class < copy->class_count; size_class++)
        add_batches(&listing, size_class);
    cached_sort(listing.cached);
    return listing.cached;
}
