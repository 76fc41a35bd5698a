/* The formats that a profile can be written in. */
#pragma once

#include <stdio.h>

#include "profile/group.h"

struct format {
    const char *name;
    const char *ending;
    void (*write)(FILE *out, const struct profile *profile, const struct view *view);
};

extern const struct format table_format, folded_format, json_format;

const struct format *format_named(const char *name);
const struct format *format_of_path(const char *path);
