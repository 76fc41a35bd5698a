/* allocprof_gc_*: all the targets' collectors together, by generation. */
#pragma once

#include <stdio.h>

#include "profile/profile.h"

/* Remembers what it has said, since a counter that falls would be taken for a restart. */
struct gc_metrics;

struct gc_metrics *gc_metrics_new(void);
void gc_metrics_free(struct gc_metrics *metrics);
void gc_metrics_write(FILE *out, struct gc_metrics *metrics, const struct profile *profile);
