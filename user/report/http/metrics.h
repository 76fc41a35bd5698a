/* Prometheus's text format: the totals, and the top rows. */
#pragma once

#include <stdio.h>

#include "profile/checkpoint.h"
#include "profile/group.h"

#define MAX_METRIC_ROWS 1000

/* Remembers what it has said, since a counter that falls would be taken for a restart. */
struct metrics;

struct metrics *metrics_new(const struct view *view, Checkpoints *checkpoints);
void metrics_free(struct metrics *metrics);
void metrics_write(FILE *out, struct metrics *metrics, const struct profile *profile);
