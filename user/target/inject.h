/* Loads the sampler into a running process. An error is a cause, which follows "because". */
#pragma once

#include "error.h"
#include "target/image.h"

/* What can be known without stopping the process. */
bool inject_is_possible(const struct image *image, GError **error);
/* Call that first. A process that has the library already only hooks the files loaded since. */
bool inject(const struct image *image, const char *library, GError **error);
