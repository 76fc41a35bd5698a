/* Targets that a signal ended, and the victims of the out-of-memory killer among them. */
#pragma once

#include "collect/parts.h"

struct endings *endings_new(const struct parts *parts);
void endings_free(struct endings *endings);

void endings_note(struct endings *endings, const struct image *image,
                  const struct ending_event *ending);
/* After a poll: hands on each victim whose rows are final. */
void endings_save_victims(struct endings *endings);
/* The set of the processes that trimming must leave whole. */
GHashTable *endings_spared(const struct endings *endings);
