/*
 * ?types=go: samples for a scraper that subtracts each from its last value, as Grafana Alloy does.
 * The profile's own will not do: it revises estimates downwards, and moves the counts of ended
 * processes to other samples, where they would be counted again.
 *
 * A series is a stack with its text labels. It only grows, by what its samples gain between two
 * scrapes, and ends when none is left. One that begins again has a new number.
 */
#pragma once

#include "profile/checkpoint.h"

struct stack_series;

/* Of these counters, the only counts of events may be allocs and bytes. */
struct stack_series *stack_series_new(unsigned counters, Checkpoints *checkpoints);
void stack_series_free(struct stack_series *all);
/* A sample for each series, with its number as the serial. To be released. */
struct selection stack_series_scrape(struct stack_series *all, const struct profile *profile);
