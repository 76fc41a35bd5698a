#include "report/saved/outline.h"

#include "report/saved/saved.h"

static void skip_space(struct json_text *text)
{
    while (text->start < text->end && g_ascii_isspace(*text->start))
        text->start++;
}

bool json_text_is_blank(struct json_text text)
{
    skip_space(&text);
    return text.start == text.end;
}

static bool accept(struct outline *outline, char wanted)
{
    skip_space(&outline->rest);
    if (outline->rest.start == outline->rest.end || *outline->rest.start != wanted)
        return false;
    outline->rest.start++;
    return true;
}

static bool stop(struct outline *outline, enum outline_fault fault)
{
    outline->fault = fault;
    return false;
}

static bool expect(struct outline *outline, char wanted)
{
    return accept(outline, wanted) ||
           stop(outline, json_text_is_blank(outline->rest) ? OUTLINE_CUT_OFF : OUTLINE_MALFORMED);
}

/* Only quotes and brackets matter here: whoever parses the value checks the rest. */
static bool take_value(struct outline *outline, struct json_text *value)
{
    struct json_text *rest = &outline->rest;
    bool in_string = false, escaped = false;
    int depth = 0;

    skip_space(rest);
    for (value->start = rest->start; rest->start < rest->end; rest->start++) {
        char c = *rest->start;

        if (in_string && c == '\n' && !json_text_is_blank(*rest))
            return stop(outline, OUTLINE_MALFORMED);
        if (in_string && c == '\n')
            break;
        if (in_string) {
            in_string = escaped || c != '"';
            escaped = !escaped && c == '\\';
        } else if (c == '"') {
            in_string = true;
        } else if (c == '{' || c == '[') {
            if (++depth >= MAX_SAVED_NESTING)
                return stop(outline, OUTLINE_TOO_DEEP);
        } else if (depth > 0) {
            depth -= c == '}' || c == ']';
        } else if (c == '}' || c == ']' || c == ',' || c == ':' || g_ascii_isspace(c)) {
            value->end = rest->start;
            return value->end > value->start || stop(outline, OUTLINE_MALFORMED);
        }
    }
    return stop(outline, OUTLINE_CUT_OFF);
}

bool outline_open(struct outline *outline, struct json_text text, char opener)
{
    *outline = (struct outline){.rest = text, .closer = opener == '{' ? '}' : ']'};
    return accept(outline, opener);
}

bool outline_next(struct outline *outline, struct json_text *key, struct json_text *value)
{
    if (accept(outline, outline->closer) || (outline->has_begun && !expect(outline, ',')))
        return false;
    outline->has_begun = true;
    return (!key || (take_value(outline, key) && expect(outline, ':'))) &&
           take_value(outline, value);
}
