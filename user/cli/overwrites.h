/* Outputs that would take the place of an input, or of each other. */
#pragma once

#include "cli/options.h"

/* Refuses the first such output, however the file is named. */
bool overwrites_check(const struct options *options, GError **error);
/* Whether the output is the regular file at `path`, for which "-" is stdin. */
bool output_overwrites(const struct output *output, const char *path);
