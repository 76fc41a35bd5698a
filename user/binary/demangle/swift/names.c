/* Identifiers, and the operator, private and local names made of them. */
#include "binary/demangle/swift/punycode.h"
#include "binary/demangle/swift/rules.h"

#include <string.h>

#define MAX_IDENTIFIER 8192

/* Later identifiers refer to these by letter. */
static void collect_words(struct sw_reader *r, const char *at, const char *end)
{
    while (at < end && r->word_count < SW_MAX_WORDS) {
        const char *start = at++;

        if (*start == '_' || g_ascii_isdigit(*start))
            continue;
        while (at < end && *at != '_' && !(g_ascii_isupper(*at) && !g_ascii_isupper(at[-1])))
            at++;
        if (at - start < 2)
            continue;
        r->words[r->word_count].start = start;
        r->words[r->word_count++].length = at - start;
    }
}

static void append_literal(struct sw_reader *r, GString *text)
{
    unsigned length = sw_number(r);
    const char *start = sw_bytes(r, length);

    if (!start || length == 0) {
        sw_fail(r);
        return;
    }
    g_string_append_len(text, start, length);
    collect_words(r, start, start + length);
}

static void append_words(struct sw_reader *r, GString *text)
{
    for (bool last = false; !last && !r->failed;) {
        if (g_ascii_isdigit(sw_peek(r))) {
            append_literal(r, text);
            continue;
        }
        char letter = sw_next(r);
        unsigned word = g_ascii_tolower(letter) - 'a';

        if (word >= r->word_count || text->len > MAX_IDENTIFIER) {
            sw_fail(r);
            return;
        }
        g_string_append_len(text, r->words[word].start, r->words[word].length);
        last = g_ascii_isupper(letter);
    }
    if (!sw_accept(r, "0"))
        append_literal(r, text);
}

static void append_punycode(struct sw_reader *r, GString *text)
{
    unsigned length = sw_number(r);

    sw_accept(r, "_");
    const char *start = sw_bytes(r, length);
    g_autofree char *decoded = start && length ? sw_punycode_decode(start, length) : NULL;

    if (decoded)
        g_string_append(text, decoded);
    else
        sw_fail(r);
}

static void read_identifier(struct sw_reader *r)
{
    g_autoptr(GString) text = g_string_new(NULL);

    if (sw_accept(r, "00"))
        append_punycode(r, text);
    else if (sw_accept(r, "0"))
        append_words(r, text);
    else
        append_literal(r, text);
    sw_push_remembered(
        r, (struct sw_value){.kind = SW_IDENTIFIER, .text = sw_format(r, "%s", text->str)});
}

static void read_operator_name(struct sw_reader *r)
{
    static const char letters[] = "acdeglmnopqrstxz";
    static const char signs[] = "&@/=><*!|+?%-~^.";
    g_autofree char *name = g_strdup(sw_pop(r, SW_IDENTIFIER).text);
    char fixity = sw_peek(r);

    sw_expect_any(r, "ipP");
    for (char *c = name; *c; c++) {
        const char *letter = strchr(letters, *c);

        if (letter)
            *c = signs[letter - letters];
        else if ((unsigned char)*c < 0x80)
            sw_fail(r);
    }
    const char *word = fixity == 'i' ? "infix" : fixity == 'p' ? "prefix" : "postfix";
    sw_push_text(r, SW_NAME, sw_format(r, "%s %s", name, word));
}

static void read_discriminator(struct sw_reader *r)
{
    if (sw_accept(r, "L")) {
        sw_pop(r, SW_IDENTIFIER); /* a hash of the file's name, which tells a person nothing */
        sw_push_text(r, SW_NAME, sw_pop(r, SW_DECL_NAME).text);
    } else if (sw_accept(r, "l")) {
        sw_pop(r, SW_IDENTIFIER);
        sw_push_mark(r, SW_FILE);
    } else if (sw_accept_any(r, "abcdefghijABCDEFGHIJ")) {
        sw_push_text(r, SW_NAME, sw_pop(r, SW_DECL_NAME).text);
    } else {
        unsigned number = sw_index(r) + 1;
        const char *name = sw_pop(r, SW_DECL_NAME).text;

        sw_push_text(r, SW_LOCAL_NAME, sw_format(r, "%s #%u", name, number));
    }
}

bool sw_read_name(struct sw_reader *r)
{
    if (g_ascii_isdigit(sw_peek(r)))
        read_identifier(r);
    else if (sw_accept(r, "o"))
        read_operator_name(r);
    else if (sw_accept(r, "L"))
        read_discriminator(r);
    else
        return false;
    return true;
}
