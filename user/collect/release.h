/* What each poll gives back, so that a service levels off: ended processes, files and names. */
#pragma once

#include "collect/parts.h"

/* Returns the time that it took. */
gint64 release_final_images(const struct parts *parts, bool last);
/*
 * Idle files, and the names that only they or ended processes had. `used_names` starts at 0, and
 * keeps the number that were left from one call to the next. Returns the time, likewise.
 */
gint64 release_unused(const struct parts *parts, guint *used_names);
