/* Input, stack and text of the Swift reader, with the limits that hold for hostile symbols. */
#include "binary/demangle/swift/reader.h"

#include <string.h>

/* Repeat counts and substitutions let a short symbol ask for a lot; real ones use far less. */
#define MAX_PUSHES 16384
#define MAX_TEXT_BYTES (256 * 1024)
#define MAX_NUMBER 1000000

void sw_reader_init(struct sw_reader *r, const char *start, size_t length)
{
    *r = (struct sw_reader){
        .at = start,
        .end = start + length,
        .stack = g_array_sized_new(FALSE, FALSE, sizeof(struct sw_value), 32),
        .substitutions = g_array_sized_new(FALSE, FALSE, sizeof(struct sw_value), 32),
        .texts = g_string_chunk_new(1024),
        .pushes_left = MAX_PUSHES,
        .text_left = MAX_TEXT_BYTES,
    };
}

void sw_reader_clear(struct sw_reader *r)
{
    g_array_unref(r->stack);
    g_array_unref(r->substitutions);
    g_string_chunk_free(r->texts);
}

void sw_fail(struct sw_reader *r)
{
    r->failed = true;
    r->at = r->end;
}

char sw_peek(const struct sw_reader *r)
{
    return r->at < r->end ? *r->at : '\0';
}

const char *sw_bytes(struct sw_reader *r, size_t length)
{
    const char *start = r->at;

    if (length > (size_t)(r->end - start)) {
        sw_fail(r);
        return NULL;
    }
    r->at += length;
    return start;
}

char sw_next(struct sw_reader *r)
{
    const char *byte = sw_bytes(r, 1);

    return byte ? *byte : '\0';
}

bool sw_accept(struct sw_reader *r, const char *literal)
{
    size_t length = strlen(literal);

    if (length > (size_t)(r->end - r->at) || memcmp(r->at, literal, length) != 0)
        return false;
    r->at += length;
    return true;
}

bool sw_accept_any(struct sw_reader *r, const char *set)
{
    if (!sw_peek(r) || !strchr(set, sw_peek(r)))
        return false;
    r->at++;
    return true;
}

void sw_expect_any(struct sw_reader *r, const char *set)
{
    if (!sw_accept_any(r, set))
        sw_fail(r);
}

unsigned sw_number(struct sw_reader *r)
{
    unsigned number = 0;

    if (!g_ascii_isdigit(sw_peek(r)))
        sw_fail(r);
    while (g_ascii_isdigit(sw_peek(r))) {
        number = number * 10 + (sw_next(r) - '0');
        if (number > MAX_NUMBER)
            sw_fail(r);
    }
    return r->failed ? 0 : number;
}

unsigned sw_index(struct sw_reader *r)
{
    unsigned index = sw_peek(r) == '_' ? 0 : sw_number(r) + 1;

    sw_expect_any(r, "_");
    return index;
}

void sw_push(struct sw_reader *r, struct sw_value value)
{
    if (r->failed || r->pushes_left == 0) {
        sw_fail(r);
        return;
    }
    r->pushes_left--;
    g_array_append_val(r->stack, value);
}

void sw_push_text(struct sw_reader *r, enum sw_kind kind, const char *text)
{
    sw_push(r, (struct sw_value){.kind = kind, .text = text});
}

void sw_push_mark(struct sw_reader *r, enum sw_kind kind)
{
    sw_push_text(r, kind, "");
}

bool sw_top_is(const struct sw_reader *r, enum sw_kind kinds)
{
    return !r->failed && r->stack->len > 0 &&
           (g_array_index(r->stack, struct sw_value, r->stack->len - 1).kind & kinds);
}

struct sw_value sw_pop(struct sw_reader *r, enum sw_kind kinds)
{
    if (!sw_top_is(r, kinds)) {
        sw_fail(r);
        return (struct sw_value){.text = ""};
    }
    struct sw_value top = g_array_index(r->stack, struct sw_value, r->stack->len - 1);

    g_array_set_size(r->stack, r->stack->len - 1);
    return top;
}

bool sw_drop(struct sw_reader *r, enum sw_kind kinds)
{
    if (!sw_top_is(r, kinds))
        return false;
    sw_pop(r, kinds);
    return true;
}

void sw_drop_all(struct sw_reader *r, enum sw_kind kinds)
{
    while (sw_drop(r, kinds))
        continue;
}

unsigned sw_pop_list(struct sw_reader *r, void (*pop_item)(struct sw_reader *))
{
    unsigned count = 0;

    if (sw_drop(r, SW_EMPTY_LIST))
        return 0;
    for (bool first = false; !first && !r->failed; count++) {
        first = sw_drop(r, SW_UNDERSCORE);
        pop_item(r);
    }
    return count;
}

void sw_remember(struct sw_reader *r, struct sw_value value)
{
    g_array_append_val(r->substitutions, value);
}

void sw_push_remembered(struct sw_reader *r, struct sw_value value)
{
    sw_remember(r, value);
    sw_push(r, value);
}

const char *sw_format(struct sw_reader *r, const char *format, ...)
{
    va_list arguments;

    if (r->failed)
        return "";
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    size_t size = strlen(text) + 1;
    if (size > r->text_left) {
        sw_fail(r);
        return "";
    }
    r->text_left -= size;
    return g_string_chunk_insert(r->texts, text);
}

const char *sw_full_name(struct sw_reader *r, struct sw_value value)
{
    return value.scope ? sw_format(r, "%s in %s", value.text, value.scope) : value.text;
}
