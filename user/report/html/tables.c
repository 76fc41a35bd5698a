#include "report/html/tables.h"

static bool is_table(const struct sample *sample)
{
    return g_strcmp0(sample->type, TABLE_TYPE) == 0;
}

bool has_tables(const struct profile *profile)
{
    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples)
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

struct figures total_figures(const struct profile *profile)
{
    struct counters totals = profile_totals(profile), tables = {0};

    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples)
        if (is_table(sample))
            counters_add(&tables, &sample->counters);
    return figures_of(&totals, &tables);
}

GPtrArray *group_tables(const struct profile *profile, const struct view *view)
{
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    struct profile part = *profile;

    FOR_EACH_POINTER (struct sample, sample, profile->data.samples)
        if (is_table(sample))
            g_ptr_array_add(tables, sample);
    part.data.samples = tables;
    return profile_group(&part, view);
}
