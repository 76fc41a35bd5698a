/* Report files, which appear whole or not at all and belong to the user who called sudo. */
#pragma once

#include "cli/options.h"

struct subject {
    const struct profile *profile;
    const struct profile *old; /* to compare it with, or NULL */
    const struct view *view;
};

bool outputs_check(const struct options *options, GError **error);
bool output_write(const struct output *output, const struct subject *subject, GError **error);

/* NULL if every report goes to a file. */
const struct format *format_on_stdout(const struct options *options);
/* How it was estimated, and the warnings not said yet, unless a table on stdout shows them. */
void say_warnings(const struct options *options, const struct profile *profile);
