#include "report/html/tables.h"

static bool is_table(const struct sample *sample)
{
    return g_strcmp0(sample->type, TABLE_TYPE) == 0;
}

bool has_tables(const struct selection *shown)
{
    FOR_EACH_POINTER (const struct sample, sample, shown->samples)
        if (is_table(sample))
            return true;
    return false;
}

struct figures figures_of(const struct counters *all, const struct counters *tables)
{
    struct figures figures = {*all, tables ? tables->value[LIVE] : 0};

    figures.counters.value[LIVE] -= figures.tables;
    figures.counters.value[LEAKED] -= tables ? tables->value[LEAKED] : 0;
    return figures;
}

struct figures sample_figures(const struct sample *sample)
{
    return figures_of(&sample->counters, is_table(sample) ? &sample->counters : NULL);
}

struct figures total_figures(const struct selection *shown)
{
    struct counters totals = selection_totals(shown), tables = {0};

    FOR_EACH_POINTER (const struct sample, sample, shown->samples)
        if (is_table(sample))
            counters_add(&tables, &sample->counters);
    return figures_of(&totals, &tables);
}

GPtrArray *group_tables(const struct selection *shown, const struct view *view)
{
    g_autoptr(GPtrArray) tables = g_ptr_array_new();

    FOR_EACH_POINTER (struct sample, sample, shown->samples)
        if (is_table(sample))
            g_ptr_array_add(tables, sample);

    struct selection part = select_part(shown, tables);

    return selection_group(&part, view);
}
