/* The parts of the saved profile that other formats share. */
#pragma once

#include <jansson.h>

#include "profile/group.h"

#define SAVED_FORMAT_VERSION 1

json_t *json_of_row(const struct view *view, const struct group *group);
json_t *json_of_timeline(const GArray *timeline);
json_t *json_of_quality(const struct selection *shown);
/* "gc", with only the latest of "heap_bytes", and with "process" where its name is still known. */
json_t *json_of_latest_gc(const struct profile *profile);
/* Adds the resident sizes to `object`, and returns it. */
json_t *with_memory(json_t *object, const struct memory *memory);
/* Adds those that were measured to `object`, and returns it. */
json_t *with_counters(json_t *object, const struct counters *counters);
