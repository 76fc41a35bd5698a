#include "graph/series.h"

#include "graph/prefetch.h"

#define REGION_BYTES (1ULL << REGION_BITS)
#define MAX_MIXED_BYTES ((uint64_t)UINT16_MAX * MIXED_UNIT)
#define LEAST_PLAIN 32 /* blocks of one size, that are worth a series of their own */
/* A larger one may have a slab, a pool or a mapping in it. */
#define MAX_HOLE (PAGE_BYTES - 1)

/* Equal slices of a region, about as many as it has series. */
struct region {
    uint32_t slice_bits;
    uint32_t started[]; /* how many series start by each slice's first address, and by the end */
};

static struct series *series_at(const struct series_table *table, guint index)
{
    return &g_array_index(table->all, struct series, index);
}

static void clear_series(void *series)
{
    g_clear_pointer(&((struct series *)series)->mixed, g_free);
}

struct series_table *series_table_new(void)
{
    struct series_table *table = g_new0(struct series_table, 1);

    table->all = ARRAY_OF(struct series);
    table->regions = g_new(struct region *, REGION_COUNT);
    table->owned = g_ptr_array_new_with_free_func(g_free);
    g_array_set_clear_func(table->all, clear_series);
    return table;
}

void series_table_free(struct series_table *table)
{
    g_array_unref(table->all);
    g_ptr_array_unref(table->owned);
    g_clear_pointer(&table->by_node, g_array_unref);
    g_free(table->regions);
    g_free(table);
}

/* ---- Adding ---- */

static struct mixed_sizes *pack(const struct series *series, const struct range *ranges)
{
    uint16_t offsets[2 * MIXED_BLOCKS];
    size_t count = series->count + 1;
    uint64_t holes = 0;

    for (uint32_t i = 0; i < series->count; i++) {
        uint64_t end = ranges[i].end + series->gap;
        bool has_hole = i + 1 < series->count && end != ranges[i + 1].start;

        offsets[i] = (ranges[i].start - series->start) / MIXED_UNIT;
        offsets[has_hole ? count++ : i + 1] = (end - series->start) / MIXED_UNIT;
        holes |= (uint64_t)has_hole << i;
    }
    struct mixed_sizes *mixed = g_malloc(sizeof(*mixed) + count * sizeof(*offsets));

    mixed->holes = holes;
    memcpy(mixed->offsets, offsets, count * sizeof(*offsets));
    return mixed;
}

static void end_waiting(struct series_table *table)
{
    struct series *waiting = &table->waiting;

    if (!waiting->count)
        return;
    waiting->mixed = waiting->size ? NULL : pack(waiting, table->ranges);
    g_array_append_vals(table->all, waiting, 1);
    waiting->count = 0;
}

static bool continues(const struct series *last, const struct series *next)
{
    return !next->is_pool && !last->is_pool && !last->mixed && last->size == next->size &&
           last->gap == next->gap && last->first + last->count == next->first &&
           last->start + last->count * (last->size + last->gap) == next->start;
}

static bool extend_last(struct series_table *table, const struct series *blocks)
{
    guint count = table->all->len;

    if (count == table->sorted || !continues(series_at(table, count - 1), blocks))
        return false;
    series_at(table, count - 1)->count += blocks->count;
    return true;
}

static bool may_join_waiting(const struct series_table *table, struct range block, uint16_t gap)
{
    const struct series *waiting = &table->waiting;

    return waiting->count < MIXED_BLOCKS && waiting->gap == gap &&
           block.start - (table->ranges[waiting->count - 1].end + gap) <= MAX_HOLE &&
           block.end + gap - waiting->start <= MAX_MIXED_BYTES;
}

static void add_waiting(struct series_table *table, const struct series *one)
{
    struct series *waiting = &table->waiting;
    struct range block = block_in(one, 0);

    if (waiting->count && !may_join_waiting(table, block, one->gap))
        end_waiting(table);
    if (!waiting->count && extend_last(table, one))
        return;
    if (!waiting->count) {
        *waiting = *one;
    } else {
        waiting->size = continues(waiting, one) ? waiting->size : 0;
        waiting->count++;
    }
    table->ranges[waiting->count - 1] = block;
}

void series_add(struct series_table *table, const struct series *blocks)
{
    uint64_t stride = blocks->size + blocks->gap;

    if (extend_last(table, blocks))
        return;
    if (blocks->is_pool || blocks->count >= LEAST_PLAIN || !blocks->size ||
        stride > MAX_MIXED_BYTES || (blocks->start | stride) % MIXED_UNIT) {
        end_waiting(table);
        g_array_append_vals(table->all, blocks, 1);
        return;
    }
    for (uint32_t i = 0; i < blocks->count; i++)
        add_waiting(table, &(struct series){blocks->start + i * stride, blocks->size, 1,
                                            blocks->first + i, .gap = blocks->gap});
}

/* ---- Sorting ---- */

static void take_apart(struct series_table *table, guint index)
{
    struct series whole = *series_at(table, index);

    for (uint32_t i = 0; i < whole.count; i++) {
        struct range block = block_in(&whole, i);
        struct series one = {block.start, block.end - block.start, 1, whole.first + i,
                             .gap = whole.gap};

        if (i)
            g_array_append_val(table->all, one);
        else
            *series_at(table, index) = one;
    }
    g_free(whole.mixed);
}

/* A series that was added into another's hole would hide the blocks after it. */
static bool take_apart_overlaps(struct series_table *table)
{
    guint count = table->all->len;

    for (guint i = 0; i + 1 < count; i++)
        if (series_at(table, i)->mixed &&
            series_at(table, i + 1)->start < series_end(series_at(table, i)))
            take_apart(table, i);
    return table->all->len > count;
}

/* The series before `first` start before the region. */
static struct region *region_new(const struct series_table *table, uint64_t start, guint first)
{
    guint end = first;

    while (end < table->sorted && series_at(table, end)->start < start + REGION_BYTES)
        end++;

    uint32_t bits = g_bit_storage(end - first);
    struct region *region = g_malloc(sizeof(*region) + ((1ULL << bits) + 1) * sizeof(uint32_t));

    region->slice_bits = REGION_BITS - bits;
    for (uint64_t i = 0; i <= 1ULL << bits; i++) {
        while (first < end && series_at(table, first)->start <= start + (i << region->slice_bits))
            first++;
        region->started[i] = first;
    }
    return region;
}

static void index_regions(struct series_table *table)
{
    uint64_t next = 0; /* the first region that is still to be made */

    memset(table->has_region, 0, sizeof(table->has_region));
    g_ptr_array_set_size(table->owned, 0);
    FOR_EACH (const struct series, series, table->all) {
        uint64_t end = MIN(series_end(series), 1ULL << ADDRESS_BITS);

        for (next = MAX(next, series->start >> REGION_BITS); next << REGION_BITS < end; next++) {
            table->regions[next] = region_new(table, next << REGION_BITS, INDEX_OF(series));
            g_ptr_array_add(table->owned, table->regions[next]);
            bits_add(table->has_region, next);
        }
    }
}

void series_sort(struct series_table *table)
{
    end_waiting(table);
    if (table->sorted == table->all->len)
        return;
    do
        g_array_sort(table->all, compare_starts);
    while (take_apart_overlaps(table));
    table->sorted = table->all->len;
    g_clear_pointer(&table->by_node, g_array_unref);
    index_regions(table);
}

/* ---- Finding ---- */

static const uint32_t *slice_at(const struct series_table *table, uint64_t address)
{
    const struct region *region = table->regions[address >> REGION_BITS];

    return &region->started[address % REGION_BYTES >> region->slice_bits];
}

/* The last that starts by `address`, or NULL. */
static inline const struct series *series_near(const struct series_table *table, uint64_t address)
{
    const uint32_t *slice = slice_at(table, address);
    uint32_t low = slice[0], high = slice[1];

    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        bool is_started = series_at(table, middle)->start <= address;

        low = is_started ? middle + 1 : low;
        high = is_started ? high : middle;
    }
    return low ? series_at(table, low - 1) : NULL;
}

/* Of the last block that starts by `into`; or, past the end, of the last or beyond. */
static uint64_t index_in(const struct series *series, uint64_t into)
{
    uint64_t stride = series->size + series->gap, low = 0;

    /* Narrow division is several times as fast. */
    if (!series->mixed)
        return (into | stride) >> 32 ? into / stride : (uint32_t)into / (uint32_t)stride;
    for (uint32_t count = series->count; count > 1; count -= count / 2)
        low += series->mixed->offsets[low + count / 2] <= into / MIXED_UNIT ? count / 2 : 0;
    return low;
}

bool series_find(const struct series_table *table, uint64_t address, uint32_t *node,
                 struct range *block)
{
    const struct series *series = series_near(table, address);
    uint64_t index = series ? index_in(series, address - series->start) : 0;

    if (!series || index >= series->count)
        return false;
    *node = series->first + index;
    *block = block_in(series, index);
    return address < block->end || address == block->start;
}

void series_prefetch(const struct series_table *table, const uint64_t *addresses, size_t count)
{
    for (size_t i = 0; i < count; i++)
        prefetch(slice_at(table, addresses[i]));
    for (size_t i = 0; i < count; i++) {
        const struct series *next = series_at(table, *slice_at(table, addresses[i]));

        prefetch(next - 1);
        prefetch(next);
    }
    for (size_t i = 0; i < count; i++) {
        const struct series *series = series_near(table, addresses[i]);

        for (int line = 0; series && series->mixed && line < 3; line++)
            prefetch((const char *)series->mixed + 64L * line);
    }
}

static GArray *list_by_node(const struct series_table *table)
{
    GArray *keys = ARRAY_OF(uint64_t);

    for (guint i = 0; i < table->sorted; i++)
        g_array_append_vals(keys, &(uint64_t){(uint64_t)series_at(table, i)->first << 32 | i}, 1);
    g_array_sort(keys, compare_starts);
    return keys;
}

static bool has_node(const struct series_table *table, guint index, uint32_t node)
{
    return index < table->sorted &&
           node - series_at(table, index)->first < series_at(table, index)->count;
}

struct range series_block_of(struct series_table *table, uint32_t node)
{
    if (!has_node(table, table->recent, node) && !has_node(table, ++table->recent, node)) {
        if (!table->by_node)
            table->by_node = list_by_node(table);
        table->recent =
            *(const uint64_t *)last_starting_by(table->by_node, (uint64_t)node << 32 | UINT32_MAX);
    }
    const struct series *series = series_at(table, table->recent);

    return block_in(series, node - series->first);
}
