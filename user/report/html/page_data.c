#include "report/html/page_data.h"

#include <math.h>

#include "report/html/tables.h"

#define MAX_TEXT_CHARACTERS 2000

void page_data_init(struct page_data *data, const struct selection *shown)
{
    *data = (struct page_data){.measured = selection_totals(shown).measured,
                               .has_tables = has_tables(shown),
                               .text_positions =
                                   g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    FOR_EACH_POINTER (const struct sample, sample, shown->samples)
        for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
            data->sums[counter] += fabs((double)sample->counters.value[counter]);
}

void page_data_release(struct page_data *data)
{
    g_hash_table_unref(data->text_positions);
}

static void append_embedded(GString *json, json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);

    for (const char *at = text; at && *at; at++) {
        if (*at == '<' || *at == '>' || *at == '&')
            g_string_append_printf(json, "\\u%04x", *at);
        else
            g_string_append_c(json, *at);
    }
    free(text);
    json_decref(value);
}

void write_embedded(FILE *out, json_t *value)
{
    g_autoptr(GString) json = g_string_new(NULL);

    append_embedded(json, value);
    fputs(json->str, out);
}

int list_add(struct page_data *data, struct list *list, json_t *value)
{
    size_t before = list->json ? list->json->len : 0;

    list->json = list->json ? g_string_append_c(list->json, ',') : g_string_new(NULL);
    append_embedded(list->json, value);
    data->size += list->json->len - before;
    return list->count++;
}

void list_write(FILE *out, const char *name, struct list *list)
{
    g_autoptr(GString) json = list->json;

    fprintf(out, ",\n\"%s\":[%s]", name, json ? json->str : "");
    *list = (struct list){0};
}

json_t *encode_text(const char *text)
{
    if (g_utf8_strlen(text, -1) <= MAX_TEXT_CHARACTERS)
        return json_string(text);
    return json_pack("s%+", text,
                     (size_t)(g_utf8_offset_to_pointer(text, MAX_TEXT_CHARACTERS) - text), "...");
}

int text_position(struct page_data *data, const char *text)
{
    void *known;

    if (!text)
        return NO_POSITION;
    if (g_hash_table_lookup_extended(data->text_positions, text, NULL, &known))
        return GPOINTER_TO_INT(known);
    g_hash_table_insert(data->text_positions, g_strdup(text), GINT_TO_POINTER(data->texts.count));
    return list_add(data, &data->texts, encode_text(text));
}

double largest_share(const struct page_data *data, const struct counters *counters)
{
    double largest = 0;

    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (counters->value[counter] && data->sums[counter] > 0)
            largest = fmax(largest, fabs((double)counters->value[counter]) / data->sums[counter]);
    return largest;
}
