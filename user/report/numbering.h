/* Things that others refer to by their position in a list. Equal ones have equal addresses. */
#pragma once

#include "containers.h"

struct numbering {
    GPtrArray *items;
    GHashTable *positions;
};

void numbering_init(struct numbering *numbering);
void numbering_release(struct numbering *numbering);
/* From 0; an item that is new goes to the end. */
guint number_of(struct numbering *numbering, const void *item);
