#include "report/html/chart.h"

#include "profile/history.h"

#define MAX_CURVES 5
#define MAX_POINTS 256

struct curve {
    const char *region;
    int64_t highest;
    int64_t levels[];
};

static void note_region(void *regions, const struct group_key *key G_GNUC_UNUSED,
                        const struct sample *sample, guint frame)
{
    g_hash_table_insert(regions, GSIZE_TO_POINTER(sample->serial),
                        (char *)sample->stack->frames[frame]->function->region);
}

static int compare_curves(const void *a, const void *b)
{
    const struct curve *x = a, *y = b;

    return x->highest != y->highest ? (x->highest < y->highest) - (x->highest > y->highest)
                                    : strcmp(x->region, y->region);
}

json_t *encode_curves(const struct profile *profile, const struct view *view)
{
    g_autoptr(GHashTable) regions = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) curves = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    struct reading *const *readings = (struct reading *const *)profile->history->pdata;
    guint count = MIN(profile->history->len, MAX_POINTS);
    struct view plain = *view;
    json_t *list = json_array();

    plain.cumulative = false;
    profile_visit(profile_whole(profile), &plain, note_region, regions);
    for (guint i = 0; i < count; i++) {
        FOR_EACH (const struct level, level, readings[i]->levels) {
            char *region = g_hash_table_lookup(regions, GSIZE_TO_POINTER(level->sample));
            struct curve *curve = g_hash_table_lookup(curves, region);

            if (!region)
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
        json_t *points = json_array();

        for (guint i = 0; i < count; i++)
            json_array_append_new(points, json_pack("[II]", (json_int_t)readings[i]->time_ns,
                                                    (json_int_t)curve->levels[i]));
        json_array_append_new(list, json_pack("[so]", curve->region, points));
    }
    return list;
}
