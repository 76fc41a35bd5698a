/* Report files, which appear whole or not at all and belong to the user who called sudo. */
#pragma once

#include "cli/options.h"

bool output_check(const struct output *output, GError **error);
bool output_write(const struct output *output, const struct profile *profile,
                  const struct view *view, GError **error);
