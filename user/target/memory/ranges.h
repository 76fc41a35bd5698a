/* A set of addresses, as an array of struct range. */
#pragma once

#include "binary/elf/binary.h"

typedef void range_visitor(void *data, struct range range);

/* `unit` is a power of two. */
static inline uint64_t align_up(uint64_t address, uint64_t unit)
{
    return (address + unit - 1) & ~(unit - 1);
}

void ranges_add(GArray *set, struct range range);
/* A set must be sorted after adding to it, and before the two functions below. */
void ranges_sort(GArray *set);
bool ranges_contain(const GArray *set, uint64_t address);
/* Visits the parts of `range` that are not in the set. */
void ranges_visit_gaps(const GArray *set, struct range range, range_visitor *visit, void *data);
