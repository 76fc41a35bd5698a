/* Loads the sampler into a running process. An error is a cause, which follows "because". */
#pragma once

#include "error.h"
#include "target/image.h"

/* What can be known without stopping the process. */
bool inject_is_possible(const struct image *image, GError **error);
/*
 * Call inject_is_possible() first. A process that has the library already only hooks the files
 * loaded since. No thread is borrowed for whose name `holds_lock` is true.
 */
bool inject(const struct image *image, const char *library, bool (*holds_lock)(const char *thread),
            GError **error);
