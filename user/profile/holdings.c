#include "profile/holdings.h"

unsigned holder_counters(bool is_snapshot)
{
    return HAS(LIVE) | HAS(LIVE_BYTES) | counters_with(NEEDS_SCAN) |
           (is_snapshot ? HAS(RESIDENT_BYTES) | HAS(COPIED_BYTES) : 0);
}

void sample_add_holding(struct sample *sample, const struct holding *holding)
{
    if (!sample->holdings)
        sample->holdings = ARRAY_OF(struct holding);
    for (guint i = sample->holdings->len; i-- > 0;) {
        struct holding *known = &g_array_index(sample->holdings, struct holding, i);

        if (known->holder == holding->holder) {
            counters_add(&known->counters, &holding->counters);
            return;
        }
    }
    g_array_append_vals(sample->holdings, holding, 1);
}

void sample_total_holdings(struct sample *sample, unsigned measured)
{
    struct counters sum = {0};

    for (guint i = 0; sample->holdings && i < sample->holdings->len; i++)
        counters_add(&sum, &g_array_index(sample->holdings, struct holding, i).counters);
    sample->counters.measured |= measured;
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (counter_is(counter, NEEDS_SCAN))
            sample->counters.value[counter] = sum.value[counter];
}

void sample_merge_holdings(struct sample *into, const struct sample *from)
{
    for (guint i = 0; from->holdings && i < from->holdings->len; i++)
        sample_add_holding(into, &g_array_index(from->holdings, struct holding, i));
}

void sample_split(const struct sample *sample, GPtrArray *copies)
{
    struct sample *rest = g_memdup2(sample, sizeof(*sample));

    g_ptr_array_add(copies, rest);
    for (guint i = 0; sample->holdings && i < sample->holdings->len; i++) {
        const struct holding *holding = &g_array_index(sample->holdings, struct holding, i);
        struct sample *copy = g_memdup2(sample, sizeof(*sample));

        copy->holder = holding->holder;
        copy->counters = holding->counters;
        counters_subtract(&rest->counters, &holding->counters);
        g_ptr_array_add(copies, copy);
    }
    if (!rest->holder)
        rest->holder = sample->counters.measured & HAS(LEAKED) ? "[freed since]" : "[not scanned]";
}

bool view_excuses(const struct view *view, const struct sample *sample)
{
    for (guint i = 0; view->excuses && i < view->excuses->len; i++) {
        const char *glob = view->excuses->pdata[i];

        if (sample->type && name_matches(glob, sample->type))
            return true;
        for (guint at = 0; at < sample->stack->depth; at++)
            if (function_matches(glob, sample->stack->frames[at]->function))
                return true;
    }
    return false;
}
