#include "graph/series.h"

#define MAX_MIXED_BYTES ((uint64_t)UINT16_MAX * MIXED_UNIT)
#define LEAST_PLAIN 32 /* blocks of one size, that are worth a series of their own */
/* A larger one may have a slab, a pool or a mapping in it. */
#define MAX_HOLE (PAGE_BYTES - 1)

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
    series_index(table);
}
