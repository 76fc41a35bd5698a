#include "report/diff.h"

#include "report/labels.h"

static const char *file_name(const struct function *function)
{
    const char *file = function->file ? function->file : "?", *slash = strrchr(file, '/');

    return slash ? slash + 1 : file;
}

static void note_namesakes(GHashTable *namesakes, const GPtrArray *groups)
{
    g_autoptr(GHashTable) files = g_hash_table_new(NULL, NULL);

    FOR_EACH_POINTER (struct group, group, groups) {
        const struct function *function = group->key.function;
        const char *other = function ? g_hash_table_lookup(files, function->region) : NULL;

        if (other && !g_str_equal(other, file_name(function)))
            g_hash_table_add(namesakes, (char *)function->region);
        else if (function)
            g_hash_table_insert(files, (char *)function->region, (char *)file_name(function));
    }
}

static GStrv labels_of(const struct comparison *comparison, const struct group_key *key)
{
    const struct view *view = comparison->view;
    const struct function *function = key->function;
    GPtrArray *labels = g_ptr_array_new();
    bool has_namesake = function && g_hash_table_contains(comparison->namesakes, function->region);

    for (int k = 0; k < view->key_count; k++)
        g_ptr_array_add(labels,
                        view->keys[k] == KEY_REGION && has_namesake
                            ? g_strdup_printf("%s (%s)", function->region, file_name(function))
                            : lasting_key_label(key, view->keys[k]));
    g_ptr_array_add(labels, NULL);
    return (GStrv)g_ptr_array_free(labels, FALSE);
}

static char *name_of(const struct comparison *comparison, const struct group_key *key)
{
    g_auto(GStrv) labels = labels_of(comparison, key);

    return g_strjoinv("\n", labels);
}

static void free_change(void *change)
{
    g_strfreev(((struct change *)change)->labels);
    g_free(change);
}

int64_t growth(const struct counters counters[SIDES], enum counter counter)
{
    return counters[NEW].value[counter] - counters[OLD].value[counter];
}

static int compare_changes(const void *a, const void *b, void *metric)
{
    int64_t x = growth((*(struct change *const *)a)->counters, *(enum counter *)metric);
    int64_t y = growth((*(struct change *const *)b)->counters, *(enum counter *)metric);

    return (ABS(x) < ABS(y)) - (ABS(x) > ABS(y));
}

/* Cumulative rows that are merged may count a sample twice, so a hostile sum could overflow. */
static void add_within(struct counters *sum, const struct counters *more, int64_t peak_bytes)
{
    sum->measured |= more->measured;
    for (int i = 0; i < COUNTER_COUNT; i++)
        sum->value[i] = CLAMP(sum->value[i] + more->value[i], -INT64_MAX / 2, INT64_MAX / 2);
    sum->value[PEAK_BYTES] = MIN(sum->value[PEAK_BYTES], peak_bytes);
}

static void match_rows(struct comparison *comparison)
{
    g_autoptr(GHashTable) by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    GPtrArray *groups[SIDES];

    for (enum side side = OLD; side < SIDES; side++) {
        groups[side] = selection_group(comparison->sides[side], comparison->view);
        note_namesakes(comparison->namesakes, groups[side]);
    }
    for (enum side side = OLD; side < SIDES; side++) {
        FOR_EACH_POINTER (const struct group, group, groups[side]) {
            g_autofree char *name = name_of(comparison, &group->key);
            struct change *change = g_hash_table_lookup(by_name, name);

            if (!change) {
                change = NEW(struct change, .labels = labels_of(comparison, &group->key));
                g_hash_table_insert(by_name, g_steal_pointer(&name), change);
                g_ptr_array_add(comparison->changes, change);
            }
            add_within(&change->counters[side], &group->counters,
                       comparison->sides[side]->profile->data.peak_bytes);
        }
        g_ptr_array_unref(groups[side]);
    }
    g_ptr_array_sort_with_data(comparison->changes, compare_changes,
                               (void *)&comparison->view->metric);
}

struct comparison compare_profiles(const struct selection *old, const struct selection *new,
                                   const struct view *view)
{
    struct comparison comparison = {{old, new},
                                    view,
                                    old->profile->quality.method || new->profile->quality.method,
                                    g_hash_table_new(g_str_hash, g_str_equal),
                                    g_ptr_array_new_with_free_func(free_change)};

    match_rows(&comparison);
    return comparison;
}

void comparison_release(struct comparison *comparison)
{
    g_hash_table_unref(comparison->namesakes);
    g_ptr_array_unref(comparison->changes);
}
