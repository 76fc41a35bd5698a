/* A copy is known by two of its static variables: its table of sizes and its tree's root. */
#include "allocator/jemalloc/copy.h"

#include "allocator/jemalloc/extents.h"

#define LEAST_DATA 65536 /* the smallest root */
#define LARGEST_SIZE (7ULL << 60)
#define LEAST_CLASSES 220 /* the table of page multiples ends alike, but is shorter */
#define CLASSES_PER_DOUBLING 4
#define PAGES_OF_LEAST_LARGE 4
#define MAX_TABLES 64
#define MAX_SLOTS 16384 /* there is one for each arena */
#define SAMPLED_EXTENTS 256

struct search {
    const GArray *base_blocks;
    GArray *table_ends, *slots, *base_pointers;
};

static void note_words(void *data, uint64_t address, const uint64_t *words, size_t count)
{
    struct search *search = data;

    for (size_t i = 0; i < count; i++) {
        uint64_t at = address + 8 * i;

        if (words[i] == LARGEST_SIZE && search->table_ends->len < MAX_TABLES)
            g_array_append_val(search->table_ends, at);
        if (words[i] && words[i] % 64 == 0 && search->slots->len < MAX_SLOTS &&
            ranges_contain(search->base_blocks, words[i])) {
            g_array_append_val(search->slots, at);
            g_array_append_val(search->base_pointers, words[i]);
        }
    }
}

/* The sizes rise from 8, in steps of the build's quantum at first. */
static bool read_sizes(struct space *space, uint64_t last, struct copy *copy)
{
    uint64_t words[MAX_CLASSES];
    unsigned first = MAX_CLASSES - 1;

    space_read(space, last + 8 - sizeof(words), words, sizeof(words));
    while (first > 1 && words[first] > 8 && words[first - 1] < words[first] &&
           words[first - 1] % 8 == 0)
        first--;
    if (words[first] != 8 || MAX_CLASSES - first < LEAST_CLASSES)
        return false;
    for (unsigned i = first; i + CLASSES_PER_DOUBLING < MAX_CLASSES; i++)
        if (words[i] >= 256 && words[i + CLASSES_PER_DOUBLING] != 2 * words[i])
            return false;
    copy->classes = MAX_CLASSES - first;
    copy->sizes_address = last + 8 - 8ULL * copy->classes;
    memcpy(copy->sizes, words + first, 8ULL * copy->classes);
    return true;
}

static bool makes_sense_in(struct copy *copy, enum release release, uint64_t page)
{
    struct extent extent;

    copy->release = release;
    return extent_read(copy, page, &extent) && !extent.doubtful_bytes;
}

/* The releases place a record's fields differently. A full slab may still make sense in both. */
static bool choose_release(struct copy *copy)
{
    const struct rtree *tree = &copy->tree;
    unsigned sampled = 0, only_in[RELEASE_COUNT] = {0};
    uint64_t previous = 0;

    for (uint64_t page = rtree_next(tree, 0); page != RTREE_END && sampled < SAMPLED_EXTENTS;
         page = rtree_next(tree, page + rtree_page(tree))) {
        uint64_t record = rtree_record(tree, page);

        if (record == previous)
            continue;
        bool is_old = makes_sense_in(copy, RELEASE_5_2, page);
        bool is_new = makes_sense_in(copy, RELEASE_5_3, page);

        only_in[RELEASE_5_2] += is_old && !is_new;
        only_in[RELEASE_5_3] += is_new && !is_old;
        sampled += !(is_old && is_new);
        previous = record;
    }
    copy->release = only_in[RELEASE_5_2] > only_in[RELEASE_5_3] ? RELEASE_5_2 : RELEASE_5_3;
    return only_in[copy->release] > sampled / 2;
}

static bool fits_table(struct copy *copy, uint64_t table_end)
{
    if (!read_sizes(copy->tree.space, table_end, copy))
        return false;
    copy->small_classes = 0;
    while (copy->sizes[copy->small_classes] < PAGES_OF_LEAST_LARGE * rtree_page(&copy->tree))
        copy->small_classes++;
    return choose_release(copy);
}

static bool add_copy(const struct search *search, struct copy *copy, GArray *copies)
{
    FOR_EACH (const uint64_t, end, search->table_ends) {
        if (fits_table(copy, *end)) {
            copy->base_pointers = g_array_ref(search->base_pointers);
            g_array_append_vals(copies, copy, 1);
            return true;
        }
    }
    return false;
}

static unsigned count_tables(struct space *space, const GArray *table_ends)
{
    unsigned count = 0;
    struct copy copy;

    FOR_EACH (const uint64_t, end, table_ends)
        count += read_sizes(space, *end, &copy);
    return count;
}

bool jemalloc_copies_find(struct space *space, const GArray *base_blocks, struct range data,
                          GArray *copies)
{
    g_autoptr(GArray) table_ends = ARRAY_OF(uint64_t), slots = ARRAY_OF(uint64_t),
                      base_pointers = ARRAY_OF(uint64_t);
    struct search search = {base_blocks, table_ends, slots, base_pointers};
    unsigned roots = 0, added = 0;
    uint64_t root_end = 0;

    if (data.end - data.start >= LEAST_DATA)
        space_visit(space, data, note_words, &search);
    FOR_EACH (const uint64_t, slot, slots) {
        struct copy copy = {.data = data};

        if (*slot < root_end || !rtree_recognise(space, base_blocks, data, *slot, &copy.tree))
            continue;
        root_end = copy.tree.root + (8ULL << (copy.tree.shifts[0] - copy.tree.shifts[1]));
        roots++;
        added += add_copy(&search, &copy, copies);
    }
    return added == roots && (roots || !count_tables(space, table_ends));
}

void jemalloc_copy_release(void *copy)
{
    g_array_unref(((struct copy *)copy)->base_pointers);
}
