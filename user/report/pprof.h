/* Go's heap profile, with the choices in which a scrape differs from a file. */
#pragma once

#include <stdio.h>

#include "profile/selection.h"

#define GO_COUNTERS (ALLOCATION_COUNTERS | HAS(LIVE) | HAS(LIVE_BYTES))
/* Pyroscope refuses a profile with a longer one. */
#define MAX_PPROF_LABEL_BYTES 2048

struct pprof_options {
    enum counter metric; /* that it opens on */
    unsigned counters;   /* that may be sample types */
    int64_t time_ns;     /* since 1970 */
    int64_t duration_ns; /* 0 for the state at that time */
    bool labels_series;  /* a sample's serial is its label "series" */
};

void pprof_write(FILE *out, const struct selection *shown, const struct pprof_options *options);
