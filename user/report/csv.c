/* The rows of the JSON format, for spreadsheets. */
#include "report/json.h"
#include "report/labels.h"
#include "report/report.h"

static void add_column(GPtrArray *columns, const char *name)
{
    if (!g_ptr_array_find_with_equal_func(columns, name, g_str_equal, NULL))
        g_ptr_array_add(columns, (char *)name);
}

static GPtrArray *choose_columns(const struct selection *shown, const struct view *view)
{
    static const char *const of_key[KEY_COUNT][4] = {
        [KEY_REGION] = {"region", "file", "line"},
        [KEY_LINE] = {"region", "file", "line"},
        [KEY_THREAD] = {"thread", "tid"},
        [KEY_PROCESS] = {"process", "pid"},
    };
    unsigned measured = selection_totals(shown).measured;
    GPtrArray *columns = g_ptr_array_new();

    for (int k = 0; k < view->key_count; k++) {
        for (const char *const *name = of_key[view->keys[k]]; *name; name++)
            add_column(columns, *name);
        add_column(columns, key_word(view->keys[k]));
    }
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (measured & HAS(counter) && counter_is(counter, IS_BASIC))
            add_column(columns, counter_name(counter));
    if (estimate_label(&shown->profile->quality))
        add_column(columns, "estimated");
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (measured & HAS(counter))
            add_column(columns, counter_name(counter));
    FOR_EACH_POINTER (const struct profile_process, process, shown->profile->data.processes)
        if (process->pod_uid && view_has(view, KEY_CONTAINER))
            add_column(columns, "pod_uid");
    return columns;
}

/* A spreadsheet would run text that starts like a formula, quoted or not. */
static void write_text(FILE *out, const char *text)
{
    char first = text[strspn(text, " ")];

    fputs(first && strchr("=+-@", first) ? "\"'" : "\"", out);
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', out);
        fputc(*text, out);
    }
    fputc('"', out);
}

static void write_heading(FILE *out, const char *const *columns, size_t count)
{
    for (size_t c = 0; c < count; c++)
        fprintf(out, "%s%c", columns[c], c + 1 < count ? ',' : '\n');
}

static void write_row(FILE *out, const char *const *columns, size_t count, const json_t *row)
{
    for (size_t c = 0; c < count; c++) {
        const json_t *cell = json_object_get(row, columns[c]);

        if (json_is_array(cell))
            cell = json_array_get(cell, 0);
        if (json_is_string(cell))
            write_text(out, json_string_value(cell));
        else if (cell)
            fprintf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(cell));
        fputc(c + 1 < count ? ',' : '\n', out);
    }
}

static void write_collectors(FILE *out, const struct profile *profile)
{
    static const char *const columns[] = {
        "process",   "pid",           "interpreter", "generation",       "collections",
        "collected", "uncollectable", "pause_ns",    "longest_pause_ns", "heap_bytes"};
    json_t *rows = json_of_latest_gc(profile);

    write_heading(out, columns, G_N_ELEMENTS(columns));
    for (size_t i = 0; i < json_array_size(rows); i++)
        write_row(out, columns, G_N_ELEMENTS(columns), json_array_get(rows, i));
    json_decref(rows);
}

static void write_groups(FILE *out, const struct selection *shown, const struct view *view)
{
    g_autoptr(GPtrArray) columns = choose_columns(shown, view);
    g_autoptr(GPtrArray) groups = selection_group(shown, view);
    const char *estimated = estimate_label(&shown->profile->quality);

    write_heading(out, (const char **)columns->pdata, columns->len);
    FOR_EACH_POINTER (const struct group, group, groups) {
        json_t *row = json_of_row(view, group);

        if (estimated)
            json_object_set_new(row, "estimated", json_string(estimated));
        write_row(out, (const char **)columns->pdata, columns->len, row);
        json_decref(row);
    }
}

static void write_csv(FILE *out, const struct selection *shown, const struct view *view)
{
    if (shown->profile->run.is_gc_only)
        write_collectors(out, shown->profile);
    else
        write_groups(out, shown, view);
}

const struct format csv_format = {.name = "csv", .ending = ".csv", .write = write_csv};
