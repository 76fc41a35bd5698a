/* --oom-dir: a saved profile for each process that the out-of-memory killer takes. */
#pragma once

#include "cli/options.h"

/* Before profiling: makes the folder if it is missing, and sees that files can go there. */
bool oom_files_check(const struct options *options, GError **error);
/* `victim` has one process. Says where it went, and deletes the oldest files beyond the cap. */
void oom_files_save(const struct options *options, const struct profile *victim);
