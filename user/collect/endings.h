/* Targets that a signal ended, and the victims of the out-of-memory killer among them. */
#pragma once

#include "collect/parts.h"

void endings_note(const struct parts *parts, const struct image *image,
                  const struct ending_event *ending);
/* After a poll: hands on each victim whose rows are final. */
void endings_save_victims(const struct parts *parts);
