/* Finds the block at an address, and the block of a node. */
#include "graph/prefetch.h"
#include "graph/series.h"

#define REGION_BYTES (1ULL << REGION_BITS)

/* Equal slices of a region, about as many as it has series. */
struct region {
    uint32_t slice_bits;
    uint32_t started[]; /* how many series start by each slice's first address, and by the end */
};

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

void series_index(struct series_table *table)
{
    uint64_t next = 0; /* the first region that is still to be made */

    table->hit.range = (struct range){0};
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

/* Most pointers lead near the one before. */
static const struct series *series_for(struct series_table *table, uint64_t address)
{
    if (address - table->hit.range.start < table->hit.range.end - table->hit.range.start)
        return series_at(table, table->hit.index);
    const struct series *series = series_near(table, address);

    if (series) {
        table->hit.index = series - series_at(table, 0);
        table->hit.range = (struct range){
            series->start, table->hit.index + 1 < table->sorted ? series[1].start : UINT64_MAX};
    }
    return series;
}

bool series_find(struct series_table *table, uint64_t address, uint32_t *node, struct range *block)
{
    const struct series *series = series_for(table, address);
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
