/* A comparison, for people. */
#include "report/diff.h"
#include "report/labels.h"
#include "report/resident.h"
#include "report/summary.h"
#include "report/table.h"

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
                                           comparison->sides[side]->profile->quality.method));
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
            column_add(column[k], fit_label(view, view->keys[k], g_strdup(changes[i]->labels[k])));
    }
    if (count)
        grid_write(grid, terminal);
    else
        fprintf(terminal->out, "No row differs in %s.\n", counter_name(view->metric));
    write_more_rows(terminal, changed - count);
}

static void write_totals(const struct terminal *terminal, const struct comparison *comparison)
{
    const struct counters totals[SIDES] = {selection_totals(comparison->sides[OLD]),
                                           selection_totals(comparison->sides[NEW])};
    g_autoptr(GPtrArray) grid = new_grid("change");

    grid_add_column(grid, "total", true);
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (totals[OLD].measured & totals[NEW].measured & HAS(counter) &&
            counter != AT_PEAK_BYTES && counter != RETAINED_BYTES)
            column_add(*add_figures(grid, comparison, totals, counter),
                       g_strdup(counter_name(counter)));
    grid_write(grid, terminal);
    fputc('\n', terminal->out);
}

static void write_caveats(const struct terminal *terminal, const char *name,
                          const struct selection *shown)
{
    const struct profile *profile = shown->profile;
    g_autofree char *duration = format_time(profile->run.duration_ns);
    g_autofree char *areas = areas_note(profile), *sharing = sharing_note(profile);
    g_autofree char *length = profile->run.is_snapshot
                                  ? g_strdup_printf("%s: %s", name, areas)
                                  : g_strdup_printf("%s: profiled for %s", name, duration);
    g_autoptr(GArray) notes = selection_summary(shown);

    write_styled_line(terminal, STYLE_FAINT, length);
    FOR_EACH (const struct note, note, notes) {
        g_autofree char *line = g_strconcat(name, ": ", note->text, NULL);

        if (note->style == STYLE_WARNING || g_strcmp0(note->text, sharing) == 0)
            write_styled_line(terminal, note->style, line);
    }
}

void write_diff_table(FILE *out, const struct selection *old, const struct selection *new,
                      const struct view *view)
{
    struct terminal terminal = terminal_of(out);
    struct comparison comparison = compare_profiles(old, new, view);

    write_changes(&terminal, &comparison);
    write_totals(&terminal, &comparison);
    write_caveats(&terminal, "Old", old);
    write_caveats(&terminal, "New", new);
    comparison_release(&comparison);
}
