/* What grew and shrank. Rows are matched by name, since PIDs and lines change between runs. */
#include "report/labels.h"
#include "report/summary.h"
#include "report/table.h"

enum side {
    OLD,
    NEW,
    SIDES
};

struct change {
    GStrv labels;
    struct counters counters[SIDES];
};

struct comparison {
    const struct profile *profiles[SIDES];
    const struct view *view;
    bool estimated;
    GHashTable *namesakes; /* regions that more than one file of a profile defines */
    GPtrArray *changes;
};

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

static int64_t growth(const struct counters counters[SIDES], enum counter counter)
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
    for (int i = 0; i < COUNTER_COUNT; i++)
        sum->value[i] = CLAMP(sum->value[i] + more->value[i], -INT64_MAX / 2, INT64_MAX / 2);
    sum->value[PEAK_BYTES] = MIN(sum->value[PEAK_BYTES], peak_bytes);
}

static void match_rows(struct comparison *comparison)
{
    g_autoptr(GHashTable) by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    GPtrArray *groups[SIDES];

    for (enum side side = OLD; side < SIDES; side++) {
        groups[side] = profile_group(comparison->profiles[side], comparison->view);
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
                       comparison->profiles[side]->peak_bytes);
        }
        g_ptr_array_unref(groups[side]);
    }
    g_ptr_array_sort_with_data(comparison->changes, compare_changes,
                               (void *)&comparison->view->metric);
}

static char *growth_label(const struct counters counters[SIDES], enum counter counter,
                          bool estimated)
{
    int64_t value = growth(counters, counter);
    g_autofree char *amount = amount_label(counter, value, false);

    return g_strconcat(estimated ? "~" : "", value > 0 ? "+" : "", amount, NULL);
}

static char *percent_label(const struct counters counters[SIDES], enum counter counter)
{
    int64_t old = counters[OLD].value[counter], value = growth(counters, counter);

    if (value == 0)
        return g_strdup("same");
    if (old == 0 || counters[NEW].value[counter] == 0)
        return g_strdup(old ? "gone" : "new");
    return g_strdup_printf("%+.1f%%", 100 * (double)value / (double)ABS(old));
}

static GPtrArray *new_grid(const char *change_heading)
{
    GPtrArray *grid = grid_new();

    grid_add_column(grid, change_heading, false);
    grid_add_column(grid, "percent", false);
    grid_add_column(grid, "old", false)->optional = true;
    grid_add_column(grid, "new", false)->optional = true;
    return grid;
}

/* Fills the columns of new_grid(), and returns the next one. */
static struct column **add_figures(GPtrArray *grid, const struct comparison *comparison,
                                   const struct counters counters[SIDES], enum counter counter)
{
    struct column **column = (struct column **)grid->pdata;

    column_add(*column++, growth_label(counters, counter, comparison->estimated));
    column_add(*column++, percent_label(counters, counter));
    for (enum side side = OLD; side < SIDES; side++)
        column_add(*column++, amount_label(counter, counters[side].value[counter],
                                           comparison->profiles[side]->quality.method));
    return column;
}

static void write_changes(const struct terminal *terminal, const struct comparison *comparison)
{
    const struct view *view = comparison->view;
    struct change *const *changes = (struct change *const *)comparison->changes->pdata;
    g_autoptr(GPtrArray) grid = new_grid(counter_name(view->metric));
    guint changed = 0;

    while (changed < comparison->changes->len && growth(changes[changed]->counters, view->metric))
        changed++;
    guint count = view->top ? MIN(view->top, changed) : changed;

    for (int k = 0; k < view->key_count; k++)
        grid_add_column(grid, key_word(view->keys[k]), true);
    for (guint i = 0; i < count; i++) {
        struct column **column = add_figures(grid, comparison, changes[i]->counters, view->metric);

        for (int k = 0; k < view->key_count; k++)
            column_add(column[k], g_strdup(changes[i]->labels[k]));
    }
    if (count)
        grid_write(grid, terminal);
    else
        fprintf(terminal->out, "No row differs in %s.\n", counter_name(view->metric));
    write_more_rows(terminal, changed - count);
}

static void write_totals(const struct terminal *terminal, const struct comparison *comparison)
{
    const struct counters totals[SIDES] = {profile_totals(comparison->profiles[OLD]),
                                           profile_totals(comparison->profiles[NEW])};
    g_autoptr(GPtrArray) grid = new_grid("change");

    grid_add_column(grid, "total", true);
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (totals[OLD].measured & totals[NEW].measured & HAS(counter))
            column_add(*add_figures(grid, comparison, totals, counter),
                       g_strdup(counter_name(counter)));
    grid_write(grid, terminal);
    fputc('\n', terminal->out);
}

static void write_caveats(const struct terminal *terminal, const char *name,
                          const struct profile *profile)
{
    g_autofree char *duration = format_time(profile->duration_ns);
    g_autofree char *length = g_strdup_printf("%s: profiled for %s", name, duration);
    g_autoptr(GArray) notes = profile_summary(profile);

    write_styled_line(terminal, STYLE_FAINT, length);
    FOR_EACH (const struct note, note, notes) {
        g_autofree char *line = g_strconcat(name, ": ", note->text, NULL);

        if (note->style == STYLE_WARNING)
            write_styled_line(terminal, note->style, line);
    }
}

void write_diff_table(FILE *out, const struct profile *old, const struct profile *new,
                      const struct view *view)
{
    struct terminal terminal = terminal_of(out);
    g_autoptr(GHashTable) namesakes = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) changes = g_ptr_array_new_with_free_func(free_change);
    struct comparison comparison = {
        {old, new}, view, old->quality.method || new->quality.method, namesakes, changes};

    match_rows(&comparison);
    write_changes(&terminal, &comparison);
    write_totals(&terminal, &comparison);
    write_caveats(&terminal, "Old", old);
    write_caveats(&terminal, "New", new);
}
