#include "allocator/jemalloc/bins.h"

#define MAX_BINS 128
#define MAX_SLOTS_5_2 200 /* which the first bin has */
/* Between the small and the large bins: links, an arena and a counter, then a byte for each bin. */
#define BETWEEN_BINS_5_2 84
#define BEFORE_STACKS_5_3 0x7a7a7a7a7a7a7a7aULL
#define AFTER_STACKS_5_3 0xa7a7a7a7a7a7a7a7ULL

/* The stack grows down, from `top`. */
struct bin {
    uint64_t bottom, head, top;
};

struct bin_5_2 {
    int32_t low_water, count;
    uint64_t requests, top;
};

/* The marks are the low bits of addresses. */
struct bin_5_3 {
    uint64_t head, requests;
    uint16_t low_water, bottom, top;
};

/* A bin of 5.2 does not say where its stack ends, so that is taken from `previous_top`. */
static struct bin decode(const struct copy *copy, const uint64_t *words, uint64_t previous_top)
{
    struct bin_5_2 old;
    struct bin_5_3 new;

    memcpy(&old, words, sizeof(old));
    memcpy(&new, words, sizeof(new));
    if (copy->release == RELEASE_5_2)
        return (struct bin){previous_top ? previous_top : old.top - 8ULL * MAX_SLOTS_5_2,
                            old.top - 8ULL * (uint32_t)old.count, old.top};
    return (struct bin){new.head - (uint16_t)(new.head - new.bottom), new.head,
                        new.head + (uint16_t)(new.top - new.head)};
}

static bool follows(struct bin bin, uint64_t previous_top)
{
    return (!previous_top || bin.bottom == previous_top) && bin.bottom < bin.top &&
           bin.bottom <= bin.head && bin.head <= bin.top && bin.top - bin.bottom <= UINT16_MAX &&
           (bin.bottom | bin.head | bin.top) % 8 == 0;
}

bool bins_look_right(const struct copy *copy, const uint64_t *words)
{
    uint64_t top = 0;

    for (int i = 0; i < BINS_TO_RECOGNISE; i++, words += BIN_BYTES / 8) {
        struct bin bin = decode(copy, words, top);

        if (!follows(bin, top))
            return false;
        top = bin.top;
    }
    return true;
}

static void read_all(const struct copy *copy, uint64_t address, uint64_t (*bins)[BIN_BYTES / 8])
{
    size_t small = copy->small_classes;

    space_read(copy->tree.space, address, bins, (size_t)MAX_BINS * BIN_BYTES);
    if (copy->release == RELEASE_5_2 && small < MAX_BINS)
        space_read(copy->tree.space,
                   address + small * BIN_BYTES + align_up(BETWEEN_BINS_5_2 + small, 8),
                   bins + small, (MAX_BINS - small) * BIN_BYTES);
}

struct stack {
    struct cached *cached;
    unsigned class;
};

static void add_blocks(void *data, uint64_t address G_GNUC_UNUSED, const uint64_t *words,
                       size_t count)
{
    const struct stack *stack = data;

    jemalloc_cached_add(stack->cached, stack->class, words, count);
}

uint64_t bins_read(const struct copy *copy, uint64_t address, struct cached *cached)
{
    uint64_t bins[MAX_BINS][BIN_BYTES / 8], top = 0;

    read_all(copy, address, bins);
    if (!bins_look_right(copy, (const uint64_t *)bins))
        return 0;
    uint64_t start = decode(copy, bins[0], 0).bottom;

    if (copy->release == RELEASE_5_3 &&
        space_word(copy->tree.space, start -= 8) != BEFORE_STACKS_5_3)
        return 0;
    /* A bin that is not in use has no place in the row of stacks. */
    for (unsigned i = 0; cached && i < MAX_BINS; i++) {
        struct bin bin = decode(copy, bins[i], top);

        if (!follows(bin, top))
            continue;
        space_visit(copy->tree.space, (struct range){bin.head, bin.top}, add_blocks,
                    &(struct stack){cached, i});
        top = bin.top;
    }
    return start;
}

static void find_end(void *is_found, uint64_t address G_GNUC_UNUSED, const uint64_t *words,
                     size_t count)
{
    for (size_t i = 0; i < count; i++)
        *(bool *)is_found |= words[i] == AFTER_STACKS_5_3;
}

bool bins_have_stacks_in(const struct copy *copy, struct range block)
{
    bool has_end = false;

    if (block.end - block.start <= (uint64_t)MAX_BINS * UINT16_MAX &&
        space_word(copy->tree.space, block.start) == BEFORE_STACKS_5_3)
        space_visit(copy->tree.space, block, find_end, &has_end);
    return has_end;
}
