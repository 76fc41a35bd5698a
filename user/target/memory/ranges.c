#include "target/memory/ranges.h"

void ranges_add(GArray *set, struct range range)
{
    if (range.start >= range.end)
        return;
    if (set->len && g_array_index(set, struct range, set->len - 1).end == range.start)
        g_array_index(set, struct range, set->len - 1).end = range.end;
    else
        g_array_append_val(set, range);
}

void ranges_sort(GArray *set)
{
    struct range *merged = (struct range *)set->data;
    guint count = 0;

    g_array_sort(set, compare_starts);
    FOR_EACH (const struct range, range, set) {
        if (count && range->start <= merged[count - 1].end)
            merged[count - 1].end = MAX(merged[count - 1].end, range->end);
        else
            merged[count++] = *range;
    }
    g_array_set_size(set, count);
}

bool ranges_contain(const GArray *set, uint64_t address)
{
    const struct range *range = last_starting_by(set, address);

    return range && address < range->end;
}

void ranges_visit_gaps(const GArray *set, struct range range, range_visitor *visit, void *data)
{
    const struct range *all = (const struct range *)set->data;
    const struct range *first = last_starting_by(set, range.start);

    for (guint i = first ? first - all : 0; i < set->len && all[i].start < range.end; i++) {
        if (all[i].start > range.start)
            visit(data, (struct range){range.start, all[i].start});
        range.start = MAX(range.start, all[i].end);
    }
    if (range.start < range.end)
        visit(data, range);
}
