/* The report for people. */
#include "report/table.h"

#include "report/calls_table.h"
#include "report/labels.h"
#include "report/report.h"
#include "report/summary.h"

#define WIDE_TERMINAL 110

static bool is_shown(enum counter counter, const struct counters *totals, int width)
{
    if (!(totals->measured & HAS(counter)) || counter_is(counter, COLUMN_NEVER))
        return false;
    if (counter_is(counter, COLUMN_IF_NONZERO))
        return totals->value[counter] != 0;
    return !counter_is(counter, COLUMN_IF_WIDE) || width == 0 || width >= WIDE_TERMINAL;
}

static struct column *add_counter(GPtrArray *grid, struct group *const *groups, guint count,
                                  enum counter counter, bool estimated)
{
    struct column *column = grid_add_column(grid, counter_name(counter), false);

    for (guint i = 0; i < count; i++)
        column_add(column, counter_label(&groups[i]->counters, counter, estimated));
    return column;
}

void write_more_rows(const struct terminal *terminal, guint count)
{
    g_autofree char *more =
        g_strdup_printf("(%u more row%s; -n 0 shows all)", count, count == 1 ? "" : "s");

    if (count)
        write_styled_line(terminal, STYLE_FAINT, more);
    fputc('\n', terminal->out);
}

static void write_rows(const struct terminal *terminal, const struct profile *profile,
                       const struct view *view, const struct counters *totals)
{
    g_autoptr(GPtrArray) all = profile_group(profile, view);
    struct group *const *groups = (struct group *const *)all->pdata;
    guint count = view->top ? MIN(view->top, all->len) : all->len;
    g_autoptr(GHashTable) namesakes = find_namesakes(groups, count);
    g_autoptr(GPtrArray) grid = grid_new();
    double total = (double)totals->value[view->metric];
    bool estimated = profile->quality.method;

    add_counter(grid, groups, count, view->metric, estimated);
    if (!counter_is(view->metric, IS_SIGNED)) {
        struct column *shares = grid_add_column(grid, "share", false);

        for (guint i = 0; i < count; i++) {
            double value = (double)groups[i]->counters.value[view->metric];

            column_add(shares,
                       total > 0 ? g_strdup_printf("%.1f%%", 100 * value / total) : g_strdup("-"));
        }
    }
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (counter != view->metric && is_shown(counter, totals, terminal->width))
            add_counter(grid, groups, count, counter, estimated)->optional = true;
    for (int k = 0; k < view->key_count; k++) {
        struct column *column = grid_add_column(grid, key_word(view->keys[k]), true);

        for (guint i = 0; i < count; i++)
            column_add(column, key_label(&groups[i]->key, view->keys[k], namesakes));
    }
    grid_write(grid, terminal);
    write_more_rows(terminal, all->len - count);
}

static void add_figure(struct column *column, int64_t value, char *(*format)(int64_t))
{
    column_add(column, value == NOT_MEASURED ? g_strdup("-") : format(value));
}

static bool says_nothing(const struct column *column)
{
    for (guint i = 1; i < column->cells->len; i++)
        if (!g_str_equal(column->cells->pdata[i], "0") &&
            !g_str_equal(column->cells->pdata[i], "-"))
            return false;
    return true;
}

static void write_gc(const struct terminal *terminal, const GPtrArray *figures)
{
    static const char *const headings[] = {"pid",         "interpreter", "generation",
                                           "collections", "collected",   "uncollectable",
                                           "pause",       "heap"};
    g_autoptr(GPtrArray) grid = grid_new();

    for (size_t i = 0; i < G_N_ELEMENTS(headings); i++)
        grid_add_column(grid, headings[i], false);
    FOR_EACH_POINTER (const struct gc_figures, gc, figures) {
        const GArray *heap = gc->heap_bytes;
        const int64_t counts[] = {gc->interpreter, gc->generation, gc->collections, gc->collected,
                                  gc->uncollectable};
        struct column **column = (struct column **)grid->pdata;

        column_add(*column++, g_strdup_printf("%d", gc->pid));
        for (size_t c = 0; c < G_N_ELEMENTS(counts); c++)
            add_figure(*column++, counts[c], format_count);
        add_figure(*column++, gc->pause_ns, format_time);
        add_figure(*column, heap->len ? g_array_index(heap, int64_t, heap->len - 1) : NOT_MEASURED,
                   format_bytes);
    }
    for (guint c = 0; c < grid->len; c++) {
        struct column *column = grid->pdata[c];

        column->optional = !g_str_equal(headings[c], "collections") && says_nothing(column);
    }
    grid_write(grid, terminal);
    fputc('\n', terminal->out);
}

static void write_details(const struct terminal *terminal, const struct profile *profile)
{
    for (guint i = 0; i < profile->calls->len; i++)
        write_calls(terminal, profile->calls->pdata[i]);
    if (profile->gc->len)
        write_gc(terminal, profile->gc);
}

static void write_summary(const struct terminal *terminal, const struct profile *profile)
{
    g_autoptr(GArray) notes = profile_summary(profile);

    FOR_EACH (const struct note, note, notes)
        write_styled_line(terminal, note->style, note->text);
}

char *details_text(const struct profile *profile, int width, bool with_summary)
{
    char *text = NULL;
    size_t size;
    struct terminal terminal = {open_memstream(&text, &size), width, false};

    if (!terminal.out)
        return g_strdup("");
    write_details(&terminal, profile);
    if (with_summary)
        write_summary(&terminal, profile);
    fclose(terminal.out);
    return g_strchomp(text);
}

static void write_table(FILE *out, const struct profile *profile, const struct view *view)
{
    struct terminal terminal = terminal_of(out);
    struct counters totals = profile_totals(profile);

    if (totals.measured)
        write_rows(&terminal, profile, view, &totals);
    write_details(&terminal, profile);
    write_summary(&terminal, profile);
}

const struct format table_format = {
    .name = "table", .ending = ".txt", .write = write_table, .write_diff = write_diff_table};
