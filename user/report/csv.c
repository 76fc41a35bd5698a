/* The rows of the JSON format, for spreadsheets. */
#include "report/json.h"
#include "report/labels.h"
#include "report/report.h"

static void add_column(GPtrArray *columns, const char *name)
{
    if (!g_ptr_array_find_with_equal_func(columns, name, g_str_equal, NULL))
        g_ptr_array_add(columns, (char *)name);
}

static GPtrArray *choose_columns(const struct profile *profile, const struct view *view)
{
    static const char *const of_key[KEY_COUNT][4] = {
        [KEY_REGION] = {"region", "file", "line"},
        [KEY_LINE] = {"region", "file", "line"},
        [KEY_THREAD] = {"thread", "tid"},
        [KEY_PROCESS] = {"process", "pid"},
    };
    unsigned measured = profile_totals(profile).measured;
    GPtrArray *columns = g_ptr_array_new();

    for (int k = 0; k < view->key_count; k++) {
        for (const char *const *name = of_key[view->keys[k]]; *name; name++)
            add_column(columns, *name);
        add_column(columns, key_word(view->keys[k]));
    }
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (measured & HAS(counter) && !counter_is(counter, IS_LATER))
            add_column(columns, counter_name(counter));
    if (estimate_label(&profile->quality))
        add_column(columns, "estimated");
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (measured & HAS(counter))
            add_column(columns, counter_name(counter));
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

static void write_csv(FILE *out, const struct profile *profile, const struct view *view)
{
    g_autoptr(GPtrArray) columns = choose_columns(profile, view);
    g_autoptr(GPtrArray) groups = profile_group(profile, view);
    const char *estimated = estimate_label(&profile->quality);

    for (guint c = 0; c < columns->len; c++)
        fprintf(out, "%s%c", (const char *)columns->pdata[c], c + 1 < columns->len ? ',' : '\n');
    for (guint i = 0; i < groups->len; i++) {
        json_t *row = json_of_row(view, groups->pdata[i]);

        if (estimated)
            json_object_set_new(row, "estimated", json_string(estimated));
        for (guint c = 0; c < columns->len; c++) {
            const json_t *cell = json_object_get(row, columns->pdata[c]);

            if (json_is_string(cell))
                write_text(out, json_string_value(cell));
            else if (cell)
                fprintf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(cell));
            fputc(c + 1 < columns->len ? ',' : '\n', out);
        }
        json_decref(row);
    }
}

const struct format csv_format = {.name = "csv", .ending = ".csv", .write = write_csv};
