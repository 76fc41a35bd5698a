#include "report/report.h"

const struct format *const formats[] = {&table_format, &folded_format, &json_format, &jsonl_format,
                                        &csv_format,   &pprof_format,  &html_format, NULL};

const struct format *format_named(const char *name)
{
    for (size_t i = 0; formats[i]; i++)
        if (g_ascii_strcasecmp(name, formats[i]->name) == 0)
            return formats[i];
    return NULL;
}

const struct format *format_of_path(const char *written)
{
    g_autofree char *path = g_ascii_strdown(written, -1);

    for (size_t i = 0; formats[i]; i++) {
        g_autofree char *compressed = g_strconcat(formats[i]->ending, ".gz", NULL);

        if (g_str_has_suffix(path, formats[i]->ending) || g_str_has_suffix(path, compressed))
            return formats[i];
    }
    return NULL;
}
