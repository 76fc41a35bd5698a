/* The report for people. */
#include <inttypes.h>

#include "report/calls_table.h"
#include "report/grid.h"
#include "report/report.h"

#define WIDE_TERMINAL 110

static char *format_counter(const struct counters *counters, enum counter counter)
{
    if (!(counters->measured & HAS(counter)))
        return g_strdup("-");
    return (counter_is_bytes(counter) ? format_bytes : format_count)(counters->value[counter]);
}

static char *with_place(const char *name, const char *file, int64_t line)
{
    g_autofree char *base = g_path_get_basename(file);

    return g_strdup_printf("%s (%s:%" PRId64 ")", name, base, line);
}

/* `namesakes` holds the region names that more than one function in the table has. */
static char *format_region(const struct function *function, GHashTable *namesakes)
{
    if (!g_hash_table_contains(namesakes, function->region))
        return g_strdup(function->region);
    if (function->file)
        return with_place(function->region, function->file, function->line);
    return g_strdup_printf("%s (%s)", function->region, function->symbol ? function->symbol : "?");
}

static char *format_key(const struct group_key *key, enum key which, GHashTable *namesakes)
{
    g_autofree char *size = format_bytes((int64_t)key->size);

    if (key->special)
        return g_strdup(key->special);
    switch (which) {
    case KEY_REGION:
        return format_region(key->function, namesakes);
    case KEY_LINE:
        return key->file ? with_place(key->function->region, key->file, key->line)
                         : g_strdup(key->function->region);
    case KEY_TYPE:
        return g_strdup(key->type ? key->type : NATIVE_TYPE);
    case KEY_MODULE:
        return g_strdup(key->module);
    case KEY_THREAD:
        return g_strdup_printf("%s (%" PRId64 ")", key->thread, key->tid);
    case KEY_PROCESS:
        return g_strdup_printf("%s (%d)", key->process->comm, key->process->pid);
    case KEY_CONTAINER:
        return g_strdup(key->container);
    default:
        return g_strconcat("<= ", size, NULL);
    }
}

static GHashTable *find_namesakes(struct group *const *groups, guint count)
{
    g_autoptr(GHashTable) first = g_hash_table_new(NULL, NULL);
    GHashTable *namesakes = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < count; i++) {
        const struct function *function = groups[i]->key.function;
        const void *other = function ? g_hash_table_lookup(first, function->region) : NULL;

        if (other && other != function)
            g_hash_table_add(namesakes, (char *)function->region);
        else if (function)
            g_hash_table_insert(first, (char *)function->region, (void *)function);
    }
    return namesakes;
}

static bool is_shown(enum counter counter, const struct counters *totals, int width)
{
    bool is_detail =
        counter == PEAK_BYTES || counter == TEMPORARY || counter == RETAINS || counter == RELEASES;

    if (!(totals->measured & HAS(counter)) || counter == FREES)
        return false;
    if (counter == TASKS)
        return totals->value[TASKS] != 0;
    return !is_detail || width == 0 || width >= WIDE_TERMINAL;
}

static void add_counter(GPtrArray *grid, struct group *const *groups, guint count,
                        enum counter counter)
{
    struct column *column = grid_add_column(grid, counter_name(counter), false);

    for (guint i = 0; i < count; i++)
        column_add(column, format_counter(&groups[i]->counters, counter));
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

    add_counter(grid, groups, count, view->metric);
    if (view->metric != BALANCE) {
        struct column *shares = grid_add_column(grid, "share", false);

        for (guint i = 0; i < count; i++) {
            double value = (double)groups[i]->counters.value[view->metric];

            column_add(shares,
                       total > 0 ? g_strdup_printf("%.1f%%", 100 * value / total) : g_strdup("-"));
        }
    }
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (counter != view->metric && is_shown(counter, totals, terminal->width))
            add_counter(grid, groups, count, counter);
    for (int k = 0; k < view->key_count; k++) {
        struct column *column = grid_add_column(grid, key_name(view->keys[k]), true);

        for (guint i = 0; i < count; i++)
            column_add(column, format_key(&groups[i]->key, view->keys[k], namesakes));
    }
    grid_write(grid, terminal);
    if (count < all->len) {
        g_autofree char *more = g_strdup_printf("(%u more rows; -n 0 shows all)", all->len - count);

        write_styled_line(terminal, STYLE_FAINT, more);
    }
    fputc('\n', terminal->out);
}

static void add_figure(struct column *column, int64_t value, char *(*format)(int64_t))
{
    column_add(column, value == NOT_MEASURED ? g_strdup("-") : format(value));
}

static void write_gc(const struct terminal *terminal, const GPtrArray *figures)
{
    static const char *const headings[] = {"pid",         "interpreter", "generation",
                                           "collections", "collected",   "uncollectable",
                                           "pause",       "heap"};
    g_autoptr(GPtrArray) grid = grid_new();

    for (size_t i = 0; i < G_N_ELEMENTS(headings); i++)
        grid_add_column(grid, headings[i], false);
    for (guint i = 0; i < figures->len; i++) {
        const struct gc_figures *gc = figures->pdata[i];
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
    grid_write(grid, terminal);
    fputc('\n', terminal->out);
}

static void write_totals(const struct terminal *terminal, const struct profile *profile,
                         const struct counters *totals)
{
    static const char *const labels[COUNTER_COUNT] = {[BYTES] = "allocated",
                                                      [LIVE_BYTES] = "live",
                                                      [LIVE] = "blocks live",
                                                      [PEAK_BYTES] = "at peak"};
    g_autofree char *duration = format_time(profile->duration_ns);
    g_autoptr(GString) line = g_string_new(NULL);
    char separator = ':';

    g_string_printf(line, "Total in %s", duration);
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++) {
        g_autofree char *value = format_counter(totals, counter);

        if (totals->measured & HAS(counter)) {
            g_string_append_printf(line, "%c %s %s", separator, value,
                                   labels[counter] ? labels[counter] : counter_name(counter));
            separator = ',';
        }
    }
    write_styled_line(terminal, STYLE_HEADING, line->str);
}

static void write_footer(const struct terminal *terminal, const struct profile *profile,
                         const struct counters *totals)
{
    int64_t truncated = profile_truncated(profile);
    g_autofree char *lost = format_count(profile->quality.lost), *cut = format_count(truncated);
    g_autofree char *hits = format_count(profile->probe_hits);
    g_autofree char *cost = format_time(profile->probe_cost_ns);
    g_autofree char *losses = g_strdup_printf("%s events lost, %s with a cut stack", lost, cut);
    g_autofree char *price = g_strdup_printf(
        "%s probe hits cost the target about %s of CPU (%.1f%% of a core)", hits, cost,
        100.0 * (double)profile->probe_cost_ns / (double)MAX(profile->duration_ns, 1));

    write_totals(terminal, profile, totals);
    write_styled_line(terminal, profile->quality.lost || truncated ? STYLE_WARNING : STYLE_FAINT,
                      losses);
    write_styled_line(terminal, STYLE_FAINT, price);
    for (guint i = 0; i < profile->quality.warnings->len; i++) {
        g_autofree char *line = g_strconcat("Warning: ", profile->quality.warnings->pdata[i], NULL);

        write_styled_line(terminal, STYLE_WARNING, line);
    }
}

static void write_table(FILE *out, const struct profile *profile, const struct view *view)
{
    struct terminal terminal = terminal_of(out);
    struct counters totals = profile_totals(profile);

    if (totals.measured)
        write_rows(&terminal, profile, view, &totals);
    for (guint i = 0; i < profile->calls->len; i++)
        write_calls(&terminal, profile->calls->pdata[i]);
    if (profile->gc->len)
        write_gc(&terminal, profile->gc);
    write_footer(&terminal, profile, &totals);
}

const struct format table_format = {"table", ".txt", write_table};
