/* Loads the sampler into a running process. An error is a cause, which follows "because". */
#pragma once

#include "error.h"
#include "target/image.h"

/* What can be known without stopping the process. */
bool inject_is_possible(const struct image *image, GError **error);
/* If the process has the library already, that only hooks the files that were loaded since. */
bool inject(const struct image *image, const char *library, GError **error);
