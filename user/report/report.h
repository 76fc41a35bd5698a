/* The formats that a profile can be written in. */
#pragma once

#include <stdio.h>

#include "profile/group.h"

struct format {
    const char *name;
    const char *ending;
    bool is_gzip;
    bool is_log; /* each -i adds to what it has written, and -n holds in a file too */
    void (*write)(FILE *out, const struct selection *shown, const struct view *view);
    /* NULL if it cannot show a comparison. */
    void (*write_diff)(FILE *out, const struct selection *old, const struct selection *new,
                       const struct view *view);
};

extern const struct format table_format, folded_format, json_format, jsonl_format, csv_format,
    pprof_format, html_format;
/* Ends with NULL. */
extern const struct format *const formats[];

const struct format *format_named(const char *name);
/* By its ending, which a further .gz may follow. */
const struct format *format_of_path(const char *path);
