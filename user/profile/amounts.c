#include "profile/amounts.h"

#include <inttypes.h>
#include <math.h>

char *format_count(int64_t count)
{
    GString *text = g_string_new(NULL);

    g_string_printf(text, "%" PRId64, count);
    for (gssize at = (gssize)text->len - 3; at > (count < 0); at -= 3)
        g_string_insert_c(text, at, ',');
    return g_string_free(text, FALSE);
}

char *format_bytes(int64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double amount = (double)bytes / 1024;
    size_t unit = 0;

    if (ABS(amount) < 1)
        return g_strdup_printf("%" PRId64 " B", bytes);
    for (; ABS(amount) >= 1023.95; unit++)
        amount /= 1024;
    return g_strdup_printf("%.1f %s", amount, units[unit]);
}

char *format_time(int64_t nanoseconds)
{
    double milliseconds = (double)nanoseconds / 1e6;

    return milliseconds < 999.95 ? g_strdup_printf("%.1f ms", milliseconds)
                                 : g_strdup_printf("%.2f s", milliseconds / 1000);
}

bool parse_amount(const char *text, bool in_bytes, int64_t *amount)
{
    static const char units[] = "KMGT";
    g_auto(GStrv) parts = g_regex_split_simple(
        "^(-?(?:[0-9]{1,3}(?:[,_][0-9]{3})+|[0-9]+(?:\\.[0-9]+)?)) ?([KMGT]i?|)B?$", text,
        G_REGEX_RAW | G_REGEX_CASELESS | G_REGEX_DOLLAR_ENDONLY, 0);

    if (g_strv_length(parts) < 3)
        return false;
    g_auto(GStrv) groups = g_strsplit_set(parts[1], ",_", -1);
    g_autofree char *digits = g_strjoinv("", groups);
    const char *unit = parts[2];

    if (!*unit)
        return g_ascii_string_to_signed(digits, 10, INT64_MIN, INT64_MAX, amount, NULL);
    double value = g_ascii_strtod(digits, NULL) *
                   pow(in_bytes || unit[1] ? 1024 : 1000,
                       (double)(strchr(units, g_ascii_toupper(*unit)) - units + 1));

    *amount = fabs(value) < 0x1p63 ? llround(value) : 0;
    return fabs(value) < 0x1p63;
}
