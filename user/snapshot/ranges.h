/* A set of addresses, as an array of struct range. */
#pragma once

#include "binary/elf/binary.h"

typedef void range_visitor(void *data, struct range range);

void ranges_add(GArray *set, struct range range);
/* Call it after adding, and before the two below. */
void ranges_sort(GArray *set);
bool ranges_contain(const GArray *set, uint64_t address);
/* Visits the parts of `range` that are not in the set. */
void ranges_visit_gaps(const GArray *set, struct range range, range_visitor *visit, void *data);
