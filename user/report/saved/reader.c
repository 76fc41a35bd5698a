#include "report/saved/reader.h"

#include "error.h"

/* Leaves room for the difference of two. */
#define MAX_NUMBER (INT64_MAX / 2)

void damaged(struct reader *reader, const char *format, ...)
{
    va_list arguments;
    size_t line = 1;

    if (reader->error)
        return;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    for (const char *at = reader->text.start; at < reader->at; at++)
        line += *at == '\n';
    fail(&reader->error, "%s is damaged at line %zu: %s", reader->saved->name, line, cause);
}

void decode_value(struct reader *reader, struct json_text text, decoder *decode)
{
    json_error_t error;

    if (!text.start || reader->error)
        return;
    reader->at = text.start;
    if (text.end - text.start > MAX_SAVED_ITEM_BYTES) {
        damaged(reader, "an item is over the limit of %d MiB", MAX_SAVED_ITEM_BYTES >> 20);
        return;
    }
    json_t *value = json_loadb(text.start, text.end - text.start, JSON_DECODE_ANY, &error);

    if (value) {
        decode(reader, value);
    } else {
        reader->at += MAX(error.position - 1, 0);
        damaged(reader, "%s", error.text);
    }
    json_decref(value);
}

void decode_items(struct reader *reader, struct json_text text, decoder *decode)
{
    struct outline list;
    struct json_text item;

    if (!text.start)
        return;
    bool is_list = outline_open(&list, text, '[');

    while (is_list && !reader->error && outline_next(&list, NULL, &item))
        decode_value(reader, item, decode);
    reader->at = list.rest.start;
    if (!is_list || list.fault || !json_text_is_blank(list.rest))
        damaged(reader, "a JSON list should be here");
}

int64_t as_number(struct reader *reader, const json_t *value, const char *what, int64_t least,
                  int64_t most)
{
    /* Some tools save a large whole number as 1e+17. */
    double real = json_real_value(value);
    bool is_whole = json_is_real(value) && ABS(real) < 0x1p62 && real == (double)(int64_t)real;
    int64_t number = is_whole ? (int64_t)real : json_integer_value(value);

    if (!is_whole && !json_is_integer(value))
        damaged(reader, "\"%s\" is %s", what, value ? "not a whole number" : "missing");
    else if (number < least || number > most)
        damaged(reader, "\"%s\" is out of range", what);
    return reader->error ? 0 : number;
}

const char *as_text(struct reader *reader, const json_t *value, const char *what)
{
    if (!json_is_string(value))
        damaged(reader, "\"%s\" is %s", what, value ? "not a string" : "missing");
    return profile_string(reader->profile, reader->error ? "" : json_string_value(value));
}

void *as_reference(struct reader *reader, const json_t *value, const char *what,
                   const GPtrArray *list)
{
    int64_t position = as_number(reader, value, what, 0, (int64_t)list->len - 1);

    return reader->error ? NULL : list->pdata[position];
}

void as_pair(struct reader *reader, const json_t *value, const char *what, int64_t pair[2])
{
    if (json_array_size(value) != 2)
        damaged(reader, "\"%s\" should hold pairs of numbers", what);
    for (int i = 0; i < 2; i++)
        pair[i] = as_number(reader, json_array_get(value, i), what, INT64_MIN, INT64_MAX);
}

json_t *member(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);

    return json_is_null(value) ? NULL : value;
}

int64_t get_number(struct reader *reader, const json_t *object, const char *key, int64_t absent)
{
    const json_t *value = member(object, key);

    return value ? as_number(reader, value, key, -MAX_NUMBER, MAX_NUMBER) : absent;
}

int get_int(struct reader *reader, const json_t *object, const char *key)
{
    const json_t *value = member(object, key);

    return value ? (int)as_number(reader, value, key, INT_MIN, INT_MAX) : 0;
}

const char *get_text(struct reader *reader, const json_t *object, const char *key)
{
    const json_t *value = member(object, key);

    return value ? as_text(reader, value, key) : NULL;
}

bool get_flag(struct reader *reader, const json_t *object, const char *key)
{
    const json_t *value = member(object, key);

    if (value && !json_is_boolean(value))
        damaged(reader, "\"%s\" is neither true nor false", key);
    return json_is_true(value);
}

json_t *get_list(struct reader *reader, const json_t *object, const char *key)
{
    json_t *value = member(object, key);

    if (value && !json_is_array(value))
        damaged(reader, "\"%s\" is not a list", key);
    return value;
}

int64_t get_bytes(struct reader *reader, const json_t *value, const char *what)
{
    int64_t bytes = value ? as_number(reader, value, what, -MAX_SIZE, MAX_SIZE) : 0;

    reader->other_bytes += ABS(bytes) / 1024;
    if (reader->other_bytes > INT64_MAX / 8 / 1024)
        damaged(reader, "the sum of \"%s\" is out of range", what);
    return bytes;
}
