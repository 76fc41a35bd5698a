#include "report/calls_table.h"

#include <inttypes.h>

static void write_heading(const struct terminal *terminal, const struct calls *calls)
{
    g_autofree char *samples = format_count(calls->samples);
    g_autoptr(GString) line = g_string_new(NULL);

    g_string_printf(line, "%s: %s call%s", calls->region, samples, calls->samples == 1 ? "" : "s");
    if (calls->left_open)
        g_string_append_printf(line, ", %" PRId64 " left open", calls->left_open);
    if (calls->unmatched_ends)
        g_string_append_printf(line, ", %" PRId64 " ended without a begin", calls->unmatched_ends);
    if (calls->lost)
        g_string_append_printf(line, ", %" PRId64 " lost", calls->lost);
    write_styled_line(terminal, STYLE_HEADING, line->str);
}

/* As with a single call. */
static bool are_alike(const struct calls *calls)
{
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (calls->measured & HAS(counter) &&
            calls_percentile(calls, counter, 0) != calls_percentile(calls, counter, 100 * 1000))
            return false;
    return true;
}

void write_calls(const struct terminal *terminal, const struct calls *calls)
{
    g_autoptr(GPtrArray) grid = grid_new();
    struct column *names = grid_add_column(grid, "per call", true);
    int columns = are_alike(calls) ? 1 : USUAL_PERCENTILE_COUNT;

    write_heading(terminal, calls);
    for (int p = 0; p < columns; p++) {
        g_autofree char *heading = g_strdup_printf("p%d", usual_percentiles[p]);

        grid_add_column(grid, columns == 1 ? "amount" : heading, false);
    }
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++) {
        if (!(calls->measured & HAS(counter)))
            continue;
        column_add(names, g_strdup(counter_name(counter)));
        for (int p = 0; p < columns; p++)
            column_add(grid->pdata[1 + p],
                       (counter_is(counter, IN_BYTES) ? format_bytes : format_count)(
                           calls_percentile(calls, counter, 1000 * usual_percentiles[p])));
    }
    if (calls->samples)
        grid_write(grid, terminal);
    fputc('\n', terminal->out);
}
