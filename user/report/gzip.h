#pragma once

#include <stdbool.h>
#include <stdio.h>

/* A stream that compresses into `out`, and must be closed. With `closes_out`, so does that. */
FILE *gzip_open(FILE *out, bool closes_out);
