#include "report/gc_table.h"

#define NOTABLE_PAUSE_SHARE 0.05

struct line {
    const char *name; /* of its processes, or NULL */
    struct gc_figures sum;
    int64_t heap_bytes;
    int processes;
};

static void add_figure(struct column *column, int64_t value, char *(*format)(int64_t))
{
    column_add(column, value == NOT_MEASURED ? g_strdup("-") : format(value));
}

/* Whether each cell is "-" or `empty`. */
static bool has_only(const struct column *column, const char *empty)
{
    for (guint i = 1; i < column->cells->len; i++)
        if (!g_str_equal(column->cells->pdata[i], empty) &&
            !g_str_equal(column->cells->pdata[i], "-"))
            return false;
    return true;
}

static void add_measured(int64_t *sum, int64_t more)
{
    *sum = *sum < 0 || more < 0 ? NOT_MEASURED : *sum + MIN(more, INT64_MAX - *sum);
}

static GPtrArray *make_lines(const struct profile *profile, bool by_process)
{
    g_autoptr(GHashTable) names = profile_process_names(profile);
    g_autoptr(GHashTable) shared = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);

    FOR_EACH_POINTER (const struct gc_figures, gc, profile->data.gc) {
        const char *name = by_process ? NULL : g_hash_table_lookup(names, GINT_TO_POINTER(gc->pid));
        const GArray *heap = gc->heap_bytes;
        int64_t heap_bytes = heap->len ? g_array_index(heap, int64_t, heap->len - 1) : NOT_MEASURED;
        g_autofree char *key = g_strdup_printf("%" G_GINT64_FORMAT " %d %s", gc->interpreter,
                                               gc->generation, name ? name : "");
        struct line *line = name ? g_hash_table_lookup(shared, key) : NULL;

        if (!line) {
            line = NEW(struct line, name, *gc, heap_bytes, 1);
            g_ptr_array_add(lines, line);
            g_hash_table_insert(shared, g_steal_pointer(&key), line);
            continue;
        }
        line->processes++;
        add_measured(&line->sum.collections, gc->collections);
        add_measured(&line->sum.collected, gc->collected);
        add_measured(&line->sum.uncollectable, gc->uncollectable);
        add_measured(&line->sum.pause_ns, gc->pause_ns);
        line->sum.longest_pause_ns = MAX(line->sum.longest_pause_ns, gc->longest_pause_ns);
        add_measured(&line->heap_bytes, heap_bytes);
    }
    return lines;
}

bool gc_is_notable(const struct profile *profile)
{
    g_autoptr(GHashTable) pauses = g_hash_table_new_full(NULL, NULL, NULL, g_free);

    FOR_EACH_POINTER (const struct gc_figures, gc, profile->data.gc) {
        double *paused_ns = g_hash_table_lookup(pauses, GINT_TO_POINTER(gc->pid));

        if (!paused_ns)
            g_hash_table_insert(pauses, GINT_TO_POINTER(gc->pid), paused_ns = g_new0(double, 1));
        *paused_ns += (double)MAX(gc->pause_ns, 0);
        if (gc->heap_bytes->len || gc->uncollectable > 0 ||
            *paused_ns > NOTABLE_PAUSE_SHARE * (double)profile->run.duration_ns)
            return true;
    }
    return false;
}

void write_gc(const struct terminal *terminal, const struct profile *profile, bool by_process)
{
    static const char *const headings[] = {"pid",         "interpreter", "generation",
                                           "collections", "collected",   "uncollectable",
                                           "pause",       "longest",     "heap"};
    g_autoptr(GPtrArray) grid = grid_new(), lines = make_lines(profile, by_process);

    for (size_t i = 0; i < G_N_ELEMENTS(headings); i++)
        grid_add_column(grid, headings[i], false);
    FOR_EACH_POINTER (const struct line, line, lines) {
        const struct gc_figures *gc = &line->sum;
        const int64_t counts[] = {gc->interpreter, gc->generation, gc->collections, gc->collected,
                                  gc->uncollectable};
        struct column **column = (struct column **)grid->pdata;

        column_add(*column++, line->processes > 1
                                  ? g_strdup_printf("%d x %s", line->processes, line->name)
                                  : g_strdup_printf("%d", gc->pid));
        for (size_t c = 0; c < G_N_ELEMENTS(counts); c++)
            add_figure(*column++, counts[c], format_count);
        add_figure(*column++, gc->pause_ns, format_time);
        add_figure(*column++, gc->longest_pause_ns, format_time);
        add_figure(*column, line->heap_bytes, format_bytes);
    }
    for (guint c = grid->len; c-- > 0;) {
        struct column *column = grid->pdata[c];

        column->optional = !g_str_equal(headings[c], "collections") && has_only(column, "0");
        if (column->optional && has_only(column, "-"))
            g_ptr_array_remove_index(grid, c);
    }
    grid_write(grid, terminal);
    fputc('\n', terminal->out);
}
