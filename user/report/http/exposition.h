/* Lines of Prometheus's text format. Names lack their "allocprof_". */
#pragma once

#include <stdint.h>
#include <stdio.h>

/* It is a counter if the name ends in _total, and else a gauge. */
void write_family(FILE *out, const char *name, const char *help);
void write_single(FILE *out, const char *name, const char *help, int64_t value);
