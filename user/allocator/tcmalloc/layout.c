/* The library hides its variables, so each is known by its shape. */
#include "allocator/tcmalloc/state.h"

#define LEAST_DATA (1 << 19) /* a part of the page heap alone is that large */
#define LEAST_CLASSES 64
#define PROBE_STEP (LEAST_CLASSES * sizeof(struct central_list))
#define LARGEST_CLASS (256 << 10)
#define LEAST_PAGE_BITS 12
#define MAPPED_BITS 48                       /* of an address, in the page map */
#define LISTED_BYTES (1 << 20)               /* free spans up to this size have lists by length */
#define FIRST_SIZES (8 | (uint64_t)16 << 32) /* of classes 1 and 2, which share a word */

/* ---- The central lists ---- */

static bool is_list_head(const struct span *span)
{
    return !span->first_page && !span->pages && !span->free_list && span->next && span->previous;
}

static bool is_central_list(struct space *space, uint64_t address, uint64_t size_class)
{
    struct central_list list;

    return space_read(space, address, &list, sizeof(list)) && list.size_class == size_class &&
           is_list_head(&list.full) && is_list_head(&list.partial) &&
           list.used_slots <= TRANSFER_SLOTS;
}

static unsigned count_classes(struct space *space, uint64_t central)
{
    unsigned count = 0;

    while (count < MAX_CLASSES &&
           is_central_list(space, central + count * sizeof(struct central_list), count))
        count++;
    return count;
}

/* If `address` lies among the central lists, one of them begins within a list's size. */
static uint64_t central_around(struct space *space, uint64_t address)
{
    uint64_t words[sizeof(struct central_list) / 8 + 1];

    space_read(space, address, words, sizeof(words));
    for (size_t i = 0; i + 1 < G_N_ELEMENTS(words); i++) {
        uint64_t list = address + 8 * i - offsetof(struct central_list, size_class);
        uint64_t first = list - words[i] * sizeof(struct central_list);

        if (words[i] && words[i] < MAX_CLASSES && !words[i + 1] &&
            is_central_list(space, list, words[i]) && count_classes(space, first) >= LEAST_CLASSES)
            return first;
    }
    return 0;
}

uint64_t layout_find_central(struct space *space, const struct loaded_file *file)
{
    struct range rest = {align_up(file->data.start, 8), file->data.end};
    uint64_t central = 0;

    if (rest.end - file->data.start < LEAST_DATA)
        return 0;
    /* The list of class 0 tells nothing, hence the shorter step. */
    while (!central && (rest.start = space_next_resident(space, rest)) < rest.end) {
        central = central_around(space, rest.start);
        rest.start += PROBE_STEP - 2 * sizeof(struct central_list);
    }
    return central;
}

/* ---- The size classes and the page heap ---- */

struct search {
    struct copy *copy;
    const struct loaded_file *file;
};

/* A span of the largest class has one block, and so tells the size of a page. 0 if unsound. */
static unsigned page_bits_of(const struct size_map *map, unsigned count)
{
    uint64_t pages = map->pages[count - 1];

    if (map->size[count - 1] != LARGEST_CLASS || !pages || pages & (pages - 1) ||
        pages > LARGEST_CLASS >> LEAST_PAGE_BITS)
        return 0;
    unsigned bits = __builtin_ctzll(LARGEST_CLASS / pages);

    for (unsigned i = 1; i < count; i++)
        if (map->size[i] <= map->size[i - 1] || map->size[i] % 8 || !map->batch[i] ||
            map->pages[i] > UINT16_MAX || map->pages[i] << bits < map->size[i] ||
            (map->pages[i] << bits) / map->size[i] > UINT16_MAX)
            return 0;
    return bits;
}

static void try_size_map(struct copy *copy, uint64_t sizes)
{
    static const unsigned rooms[] = {MAX_CLASSES, 96}; /* the second in release 2.7 */
    struct size_map *map = &copy->classes;

    for (size_t i = 0; i < G_N_ELEMENTS(rooms) && !copy->page_bits; i++) {
        size_t bytes = rooms[i] * sizeof(*map->size);

        space_read(copy->space, sizes - bytes, map->batch, bytes);
        space_read(copy->space, sizes, map->size, bytes);
        space_read(copy->space, align_up(sizes + bytes, 8), map->pages,
                   rooms[i] * sizeof(*map->pages));
        copy->class_room = rooms[i];
        copy->page_bits = copy->class_count <= rooms[i] ? page_bits_of(map, copy->class_count) : 0;
    }
}

static void find_size_map(void *data, uint64_t address, const uint64_t *words, size_t count)
{
    struct copy *copy = data;

    for (size_t i = 0; i < count && !copy->page_bits; i++)
        if (words[i] == FIRST_SIZES)
            try_size_map(copy, address + 8 * i - sizeof(*copy->classes.size));
}

/* There are two lists for each length: of free spans, and of returned ones. 0 if they are not. */
static uint64_t end_of_free_lists(const struct copy *copy, uint64_t address)
{
    struct span head;

    for (int i = 0; i < 2 * (LISTED_BYTES >> copy->page_bits); i++, address += sizeof(head))
        if (!space_read(copy->space, address, &head, sizeof(head)) || !is_list_head(&head))
            return 0;
    return address;
}

/*
 * The root of the page map is followed by the address of a function, two std::sets, the free lists
 * and the statistics.
 */
static void try_page_heap(struct copy *copy, uint64_t root_end)
{
    static const uint64_t set_sizes[] = {48, 24}; /* in libstdc++ and in libc++ */
    uint64_t root_bytes = 8ULL << (MAPPED_BITS - copy->page_bits - copy->leaf_bits);

    for (size_t i = 0; i < G_N_ELEMENTS(set_sizes) && !copy->system_bytes; i++) {
        copy->root = (struct range){root_end - root_bytes, root_end};
        copy->system_bytes = end_of_free_lists(copy, root_end + 8 + 2 * set_sizes[i]);
    }
}

static void find_page_heap(void *data, uint64_t address, const uint64_t *words, size_t count)
{
    const struct search *search = data;

    /* The last entry of the root is for addresses that no process has. */
    for (size_t i = 0; i < count && !search->copy->system_bytes; i++)
        if (words[i] >= search->file->code && words[i] < search->file->data.start &&
            (i == 0 || !words[i - 1]))
            try_page_heap(search->copy, address + 8 * i);
}

/* Whether the page map leads to some span of the central lists. One of three levels does not. */
static bool maps_listed_span(const struct copy *copy)
{
    for (unsigned i = 1; i < copy->class_count; i++) {
        struct central_list list;

        space_read(copy->space, copy->central + i * sizeof(list), &list, sizeof(list));

        uint64_t records[] = {list.full.next, list.partial.next};

        for (size_t j = 0; j < G_N_ELEMENTS(records); j++)
            if (spans_look_up(copy, space_word(copy->space, records[j]) << copy->page_bits) ==
                records[j])
                return true;
    }
    return false;
}

bool layout_read(struct copy *copy, const struct loaded_file *file)
{
    copy->class_count = count_classes(copy->space, copy->central);
    if (copy->class_count >= LEAST_CLASSES)
        space_visit(copy->space, file->data, find_size_map, copy);
    if (!copy->page_bits)
        return false;
    copy->leaf_bits = (MAPPED_BITS - copy->page_bits + 1) / 2;
    space_visit(copy->space, file->data, find_page_heap, &(struct search){copy, file});
    return copy->system_bytes && copy->root.start >= file->data.start && maps_listed_span(copy);
}

bool layout_is_dropped_extension(const struct copy *copy, uint64_t block)
{
    static const char wanted[] = "15MallocExtension";
    char name[sizeof(wanted)];
    uint64_t vtable = space_word(copy->space, block);

    if (vtable < copy->file.start || vtable >= copy->file.end)
        return false;
    uint64_t type_info = space_word(copy->space, vtable - 8);

    space_read(copy->space, space_word(copy->space, type_info + 8), name, sizeof(name));
    return memcmp(name, wanted, sizeof(name)) == 0;
}
