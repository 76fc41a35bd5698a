#include "binary/demangle/swift/punycode.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* The parameters of RFC 3492, section 5. */
enum {
    BASE = 36,
    T_MIN = 1,
    T_MAX = 26,
    SKEW = 38,
    DAMP = 700,
    INITIAL_BIAS = 72,
    INITIAL_CODE = 128,
};

/* Swift moves ASCII that a symbol cannot hold, such as a space, to the first surrogates. */
#define MOVED_ASCII 0xd800

static int digit_value(char c)
{
    if (c >= 'a' && c <= 'z')
        return c - 'a';
    return c >= 'A' && c <= 'J' ? c - 'A' + 26 : -1;
}

static bool read_delta(const char **at, const char *end, int bias, uint64_t *delta)
{
    uint64_t weight = 1;

    *delta = 0;
    for (int k = BASE; *at < end && weight <= UINT32_MAX; k += BASE) {
        int digit = digit_value(*(*at)++);
        int threshold = CLAMP(k - bias, T_MIN, T_MAX);

        if (digit < 0)
            return false;
        *delta += digit * weight;
        if (digit < threshold)
            return true;
        weight *= BASE - threshold;
    }
    return false;
}

static int next_bias(uint64_t delta, size_t count, bool first)
{
    int bias = 0;

    delta /= first ? DAMP : 2;
    delta += delta / count;
    for (; delta > (BASE - T_MIN) * T_MAX / 2; delta /= BASE - T_MIN)
        bias += BASE;
    return bias + (int)((BASE - T_MIN + 1) * delta / (delta + SKEW));
}

char *sw_punycode_decode(const char *text, size_t length)
{
    g_autoptr(GArray) decoded = g_array_new(TRUE, FALSE, sizeof(gunichar));
    const char *end = text + length;
    const char *delimiter = g_strrstr_len(text, length, "_");
    uint64_t code = INITIAL_CODE, position = 0, delta;
    int bias = INITIAL_BIAS;

    if (delimiter) {
        for (; text < delimiter; text++) {
            gunichar plain = (unsigned char)*text;

            if (plain >= INITIAL_CODE)
                return NULL;
            g_array_append_val(decoded, plain);
        }
        text++;
    }
    for (bool first = true; text < end; first = false) {
        size_t count = decoded->len + 1;

        if (!read_delta(&text, end, bias, &delta))
            return NULL;
        bias = next_bias(delta, count, first);
        code += (position + delta) / count;
        position = (position + delta) % count;
        if (code > 0x10ffff)
            return NULL;

        gunichar c = code > MOVED_ASCII && code < MOVED_ASCII + 128 ? code - MOVED_ASCII : code;
        if (!g_unichar_validate(c))
            return NULL;
        g_array_insert_val(decoded, position, c);
        position++;
    }
    return g_ucs4_to_utf8((gunichar *)decoded->data, decoded->len, NULL, NULL, NULL);
}
