/* What garbage collectors did. */
#pragma once

#include "profile/profile.h"
#include "report/grid.h"

/*
 * Whether a process spent much of the run in pauses, has objects that cannot be collected, or has a
 * heap whose size no row gives.
 */
bool gc_is_notable(const struct profile *profile);
/* Unless `by_process`, processes of one name share their lines. */
void write_gc(const struct terminal *terminal, const struct profile *profile, bool by_process);
