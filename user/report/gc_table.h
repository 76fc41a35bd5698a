/* What garbage collectors did. */
#pragma once

#include "profile/profile.h"
#include "report/grid.h"

/* Unless `by_process`, processes of one name share their lines. */
void write_gc(const struct terminal *terminal, const struct profile *profile, bool by_process);
