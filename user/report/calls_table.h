#pragma once

#include "profile/calls.h"
#include "report/grid.h"

/* A heading and a table of percentiles. */
void write_calls(const struct terminal *terminal, const struct calls *calls);
