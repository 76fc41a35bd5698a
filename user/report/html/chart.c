#include "report/html/chart.h"

#include "profile/history.h"
#include "report/html/page_data.h"

#define MAX_CURVES 5
/* More than a run keeps; a saved profile could have any number. */
#define MAX_POINTS 1024

struct curve {
    const char *region;
    int64_t highest;
    int64_t levels[];
};

struct regions {
    enum counter level;
    GHashTable *by_serial;
};

static void note_region(void *data, const struct group_key *key G_GNUC_UNUSED,
                        const struct sample *sample, guint frame)
{
    struct regions *regions = data;

    /* Where there are pages as well as blocks, the two would count the same memory. */
    if (sample->counters.measured & HAS(regions->level))
        g_hash_table_insert(regions->by_serial, GSIZE_TO_POINTER(sample->serial),
                            (char *)sample->stack->frames[frame]->function->region);
}

static int compare_curves(const void *a, const void *b)
{
    const struct curve *x = a, *y = b;

    return x->highest != y->highest ? (x->highest < y->highest) - (x->highest > y->highest)
                                    : strcmp(x->region, y->region);
}

/* A sample's serial -> its region. */
static GHashTable *find_regions(const struct profile *profile, const struct view *view,
                                enum counter level)
{
    struct regions regions = {level, g_hash_table_new(NULL, NULL)};
    struct view plain = *view;

    plain.cumulative = false;
    selection_visit(ALL_OF(profile), &plain, note_region, &regions);
    return regions.by_serial;
}

static json_t *encode_curves(const struct profile *profile, GHashTable *regions, guint count)
{
    g_autoptr(GHashTable) curves = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    struct reading *const *readings = (struct reading *const *)profile->data.history->pdata;
    json_t *list = json_array();

    for (guint i = 0; i < count; i++) {
        FOR_EACH (const struct level, level, readings[i]->levels) {
            char *region = g_hash_table_lookup(regions, GSIZE_TO_POINTER(level->sample));
            struct curve *curve = g_hash_table_lookup(curves, region);

            if (!region || INDEX_OF(level) >= running_levels(readings[i]))
                continue;
            if (!curve)
                g_hash_table_insert(curves, region,
                                    curve = g_malloc0(sizeof(*curve) + count * sizeof(int64_t)));
            curve->region = region;
            curve->levels[i] += level->live_bytes;
            curve->highest = MAX(curve->highest, curve->levels[i]);
        }
    }
    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_values(curves), compare_curves);

    for (GList *node = sorted; node && json_array_size(list) < MAX_CURVES; node = node->next) {
        const struct curve *curve = node->data;
        json_t *levels = json_array();

        for (guint i = 0; i < count; i++)
            json_array_append_new(levels, json_integer(curve->levels[i]));
        json_array_append_new(list, json_pack("[oo]", encode_text(curve->region), levels));
    }
    return list;
}

static json_t *encode_point(int64_t time_ns, int64_t bytes)
{
    return json_pack("[II]", (json_int_t)time_ns, (json_int_t)bytes);
}

json_t *encode_chart(const struct selection *shown, const struct view *view)
{
    const struct profile *profile = shown->profile;
    enum counter level = level_of(selection_totals(shown).measured);
    guint count = MIN(profile->data.history->len, MAX_POINTS);
    json_t *total = json_array(), *times = json_array(), *resident = json_array();
    g_autoptr(GHashTable) regions = find_regions(profile, view, level);
    bool includes_ended = profile->data.growth_includes_ended ||
                          (profile->data.levels_include_ended && !view->running);
    bool has_memory = false;

    FOR_EACH_POINTER (const struct profile_process, process, profile->data.processes)
        has_memory |= process->memory.is_known;
    FOR_EACH (const struct moment, moment, profile->data.timeline)
        if (json_array_size(total) < MAX_POINTS)
            json_array_append_new(total, encode_point(moment->time_ns, moment->live_bytes));
    for (guint i = 0; i < count; i++) {
        const struct reading *reading = profile->data.history->pdata[i];

        json_array_append_new(times, json_integer(reading->time_ns));
        /* One reading after the end would draw a flat line for memory that did grow. */
        if (count == 1 && reading->ended_anon_growth &&
            reading->ended_anon_growth == reading->anon_growth)
            break;
        if (has_memory && !reading->is_excerpt)
            json_array_append_new(
                resident,
                encode_point(reading->time_ns, reading->anon_growth - reading->ended_anon_growth));
    }
    return json_pack("{ss so so so so sb}", "level", counter_name(level), "total", total,
                     "resident", resident, "times", times, "regions",
                     encode_curves(profile, regions, count), "includesEnded", includes_ended);
}
