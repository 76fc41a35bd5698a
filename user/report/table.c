/* The report for people. */
#include "report/table.h"

#include "profile/blind_spots.h"
#include "profile/holdings.h"
#include "report/calls_table.h"
#include "report/diff.h"
#include "report/gc_table.h"
#include "report/labels.h"
#include "report/report.h"
#include "report/summary.h"
#include "report/survey_table.h"

#define WIDE_TERMINAL 110
#define ALIKE_PARTS 100 /* weights that differ by less than one in so many are about equal */

static bool is_shown(enum counter counter, const struct view *view, const struct counters *totals,
                     bool is_snapshot, int width)
{
    if (view_has(view, KEY_HOLDER) && counter == RETAINED_BYTES)
        return totals->measured & HAS(counter);
    if (view_has(view, KEY_HOLDER) && !(holder_counters(is_snapshot) & HAS(counter)))
        return false;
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

    for (guint i = 0; i < count; i++) {
        g_autofree char *label = counter_label(&groups[i]->counters, counter, estimated);
        /* Its stacks need not have peaked together. */
        bool is_bound = counter_is(counter, IS_MAXIMUM) && groups[i]->samples > 1 && !estimated;

        column_add(column, g_strconcat(is_bound && *label != '-' ? "<= " : "", label, NULL));
    }
    return column;
}

static bool is_about(const struct group *group, int64_t weight, enum counter metric)
{
    return group->counters.value[metric] >= weight - weight / ALIKE_PARTS;
}

/* Of the callers that lead the list with about equal weights, the innermost stands for the rest. */
static guint drop_mere_ancestors(GPtrArray *all, enum counter metric, int64_t total)
{
    struct group *const *groups = (struct group *const *)all->pdata;
    guint before = all->len;

    for (guint first = 0; first < all->len && groups[first]->counters.value[metric] > total / 2;) {
        int64_t weight = groups[first]->counters.value[metric];
        const struct group *innermost = groups[first];
        guint end = first;

        for (; end < all->len && is_about(groups[end], weight, metric); end++)
            innermost = groups[end]->depth > innermost->depth ? groups[end] : innermost;
        for (guint left = end - first; left > 0; left--) {
            if (groups[first] == innermost || groups[first]->own_weight > weight / ALIKE_PARTS)
                first++;
            else
                g_ptr_array_remove_index(all, first);
        }
    }
    return before - all->len;
}

/* Under --last, shares are of what grew. */
static int64_t whole_of(const struct selection *shown, const struct view *view,
                        const GPtrArray *groups, const struct counters *totals)
{
    int64_t grown = 0;

    if (!shown->window_ns || (view->metric != LIVE_BYTES && view->metric != RESIDENT_BYTES))
        return totals->value[view->metric];
    FOR_EACH_POINTER (const struct group, group, groups)
        grown += MAX(group->own_weight, 0);
    return grown;
}

void write_more_rows(const struct terminal *terminal, guint count)
{
    g_autofree char *number = format_count(count);
    g_autofree char *more =
        g_strdup_printf("(%s more row%s; -n 0 shows all)", number, count == 1 ? "" : "s");

    if (count)
        write_styled_line(terminal, STYLE_FAINT, more);
    fputc('\n', terminal->out);
}

/* A row that was not scanned stays, as it may have leaks. */
static void drop_rows_without(GPtrArray *groups, enum counter metric)
{
    for (guint i = groups->len; i-- > 0;) {
        const struct counters *counters = &((struct group *)groups->pdata[i])->counters;

        if (counters->measured & HAS(metric) && counters->value[metric] == 0)
            g_ptr_array_remove_index(groups, i);
    }
}

static const char *no_leaks_note(const struct selection *shown)
{
    const struct profile *profile = shown->profile;
    const struct quality *quality = &profile->quality;
    g_autofree char *unscanned = why_not_scanned_whole(profile);
    g_autofree char *doubt = why_too_low(shown, LEAKED);

    if (quality->lost || unscanned || doubt)
        return "No leak was found, but not all memory could be checked.";
    if (quality->method)
        return "No sampled block leaked.";
    return shown->excused_bytes ? "Nothing leaked but what --excuse leaves out."
                                : "Nothing leaked.";
}

static void write_rows(const struct terminal *terminal, const struct selection *shown,
                       const struct view *view, const struct counters *totals)
{
    g_autoptr(GPtrArray) all = selection_group(shown, view);

    if ((view->metric == LEAKED || view->metric == LEAKED_BYTES) &&
        totals->measured & HAS(view->metric)) {
        drop_rows_without(all, view->metric);
        if (all->len == 0) {
            fprintf(terminal->out, "%s\n\n", no_leaks_note(shown));
            return;
        }
    }
    int64_t total = whole_of(shown, view, all, totals);
    guint ancestors = view->cumulative && view->top && total > 0 &&
                              counter_is_weight(view->metric) &&
                              view_has(view, KEY_REGION) + view_has(view, KEY_LINE)
                          ? drop_mere_ancestors(all, view->metric, total)
                          : 0;
    struct group *const *groups = (struct group *const *)all->pdata;
    guint count = view->top ? MIN(view->top, all->len) : all->len;
    g_autoptr(GHashTable) namesakes = find_namesakes(groups, count);
    g_autoptr(GPtrArray) grid = grid_new();
    bool estimated = shown->profile->quality.method;

    add_counter(grid, groups, count, view->metric, estimated);
    if (counter_is_weight(view->metric)) {
        struct column *shares = grid_add_column(grid, "share", false);

        for (guint i = 0; i < count; i++) {
            double value = (double)groups[i]->counters.value[view->metric];

            column_add(shares, total > 0 && value >= 0
                                   ? g_strdup_printf("%.1f%%", 100 * value / (double)total)
                                   : g_strdup("-"));
        }
    }
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (counter != view->metric &&
            (is_shown(counter, view, totals, shown->profile->run.is_snapshot, terminal->width) ||
             (counter == PEAK_BYTES && view->metric == AT_PEAK_BYTES)))
            add_counter(grid, groups, count, counter, estimated)->optional = true;
    for (int k = 0; k < view->key_count; k++) {
        struct column *column = grid_add_column(grid, key_word(view->keys[k]), true);

        for (guint i = 0; i < count; i++)
            column_add(column, fit_label(view, view->keys[k],
                                         key_label(&groups[i]->key, view->keys[k], namesakes)));
    }
    grid_write(grid, terminal);
    write_more_rows(terminal, all->len - count + ancestors);
}

static void write_details(const struct terminal *terminal, const struct profile *profile,
                          const struct view *view, bool with_gc)
{
    for (guint i = 0; i < profile->data.calls->len; i++)
        write_calls(terminal, profile->data.calls->pdata[i]);
    if (with_gc && profile->data.gc->len)
        write_gc(terminal, profile, view_has(view, KEY_PROCESS));
}

static void write_summary(const struct terminal *terminal, const struct selection *shown)
{
    g_autoptr(GArray) notes = selection_summary(shown);

    FOR_EACH (const struct note, note, notes)
        write_styled_line(terminal, note->style, note->text);
}

char *details_text(const struct selection *shown, const struct view *view, int width,
                   bool with_summary)
{
    char *text = NULL;
    size_t size;
    struct terminal terminal = {open_memstream(&text, &size), width, false};

    write_details(&terminal, shown->profile, view, true);
    if (with_summary)
        write_summary(&terminal, shown);
    fclose(terminal.out);
    return g_strchomp(text);
}

static void write_table(FILE *out, const struct selection *shown, const struct view *view)
{
    const struct profile *profile = shown->profile;
    struct terminal terminal = terminal_of(out);
    struct counters totals = selection_totals(shown);

    if (view->shows_survey) {
        write_survey(&terminal, profile, view);
        return;
    }
    if (totals.measured && (shown->samples->len || !profile->run.is_snapshot))
        write_rows(&terminal, shown, view, &totals);
    write_details(&terminal, profile, view,
                  profile->run.is_gc_only || !totals.measured || gc_is_notable(profile));
    write_summary(&terminal, shown);
}

const struct format table_format = {
    .name = "table", .ending = ".txt", .write = write_table, .write_diff = write_diff_table};
