/* What our probes could do to a process, beyond slowing it. */
#pragma once

#include "collect/parts.h"

/* Before the image's probes are attached: says which of them it must go without. */
void hazards_assess(const struct parts *parts, struct image *image);
/* Says so if a debugger has come. Its breakpoints and our probes are the same instruction. */
void hazards_watch_for_debugger(const struct parts *parts, struct image *image);
/* We have been continued, and are `late_us` behind. */
void hazards_after_suspension(const struct parts *parts, gint64 late_us);
