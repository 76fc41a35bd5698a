#include "report/survey_table.h"

#include "profile/survey.h"
#include "report/labels.h"
#include "report/summary.h"

#define LEAST_SHOWN_GROWTH (16 << 10)

char *survey_headline(const struct profile *profile)
{
    const struct profile_process *first = profile->data.processes->pdata[0];
    struct survey_totals totals = survey_totals(profile->survey);
    guint others = profile->data.processes->len - 1;
    g_autofree char *size = format_bytes(totals.size), *change = format_bytes(ABS(totals.growth));
    g_autofree char *length = format_seconds(survey_length_ns(profile->survey));
    GString *line = g_string_new(NULL);

    g_string_printf(line, "%s (%d)", first->comm, first->pid);
    if (others)
        g_string_append_printf(line, " and %u %s%s", others,
                               profile->survey->requested > 1 ? "other" : "worker",
                               others > 1 ? "s" : "");
    g_string_append_printf(line, " use%s %s", others ? "" : "s", size);
    if (profile->survey->times->len > 1 && ABS(totals.growth) < LEAST_SHOWN_GROWTH)
        g_string_append_printf(line, ", and did not grow in %s", length);
    else if (profile->survey->times->len > 1)
        g_string_append_printf(line, ", and %s by %s in %s", totals.growth < 0 ? "shrank" : "grew",
                               change, length);
    return g_string_free(g_string_append_c(line, '.'), FALSE);
}

const char *survey_all_clear(const struct profile *profile)
{
    return profile->survey->times->len > 1 ? "Nothing stands out: no holder has 16 MiB and a fifth "
                                             "of the memory, or grew throughout."
                                           : "Nothing stands out: no holder has 16 MiB and a fifth "
                                             "of the memory. One look cannot tell what grows.";
}

static char *growth_label(int64_t growth)
{
    g_autofree char *amount = format_bytes(growth);

    return ABS(growth) < LEAST_SHOWN_GROWTH ? g_strdup("0")
                                            : g_strconcat(growth > 0 ? "+" : "", amount, NULL);
}

/* Takes over the strings of `cells`, of which any may be NULL. */
static void add_line(GPtrArray *grid, struct survey_totals figures, char *cells[3])
{
    struct column **column = (struct column **)grid->pdata;

    column_add(*column++, format_bytes(figures.size));
    column_add(*column++, growth_label(figures.growth));
    for (int i = 0; i < 3; i++)
        column_add(*column++, cells[i] ? cells[i] : g_strdup(""));
}

static bool is_blank(const struct column *column)
{
    for (guint i = 1; i < column->cells->len; i++)
        if (*(const char *)column->cells->pdata[i])
            return false;
    return true;
}

static void write_rows(const struct terminal *terminal, const struct survey *survey,
                       const struct view *view)
{
    g_autoptr(GPtrArray) grid = grid_new();
    struct survey_totals rest = {0};
    guint smaller = 0;

    grid_add_column(grid, "size", false);
    grid_add_column(grid, "growth", false);
    grid_add_column(grid, "holder", true);
    grid_add_column(grid, "type", true)->optional = true;
    grid_add_column(grid, "made at", true);
    FOR_EACH_POINTER (const struct survey_row, row, survey->rows) {
        if (view->top && INDEX_OF(row) >= view->top && !survey_has_verdict(survey, row)) {
            rest = (struct survey_totals){rest.size + row_size(row), rest.growth + row_growth(row)};
            smaller++;
            continue;
        }
        add_line(grid, (struct survey_totals){row_size(row), row_growth(row)},
                 (char *[]){
                     fit_label(view, KEY_HOLDER, g_strdup(row->holder)),
                     fit_label(view, KEY_TYPE, g_strdup(row->type ? row->type : "")),
                     row->makers->len
                         ? fit_label(view, KEY_LINE, maker_label((struct maker *)row->makers->data))
                         : NULL});
    }
    g_autofree char *count = format_count(smaller);

    if (smaller)
        add_line(grid, rest,
                 (char *[]){g_strdup_printf("(%s smaller row%s)", count, smaller > 1 ? "s" : ""),
                            NULL, NULL});
    for (guint i = grid->len; i-- > 0;)
        if (is_blank(grid->pdata[i]) || (i == 1 && survey->times->len == 1))
            g_ptr_array_remove_index(grid, i);
    grid_write(grid, terminal);
}

void write_survey(const struct terminal *terminal, const struct profile *profile,
                  const struct view *view)
{
    const struct survey *survey = profile->survey;
    g_autofree char *headline = survey_headline(profile);
    g_autoptr(GArray) notes = survey_summary(ALL_OF(profile));

    write_styled_line(terminal, STYLE_HEADING, headline);
    fputc('\n', terminal->out);
    write_rows(terminal, survey, view);
    fputc('\n', terminal->out);
    FOR_EACH (const struct survey_verdict, verdict, survey->verdicts)
        write_styled_line(terminal, STYLE_HEADING, verdict->message);
    if (survey->verdicts->len == 0)
        write_styled_line(terminal, STYLE_HEADING, survey_all_clear(profile));
    FOR_EACH (const struct note, note, notes)
        write_styled_line(terminal, note->style, note->text);
}
