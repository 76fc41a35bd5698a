/* Divides a process's resident memory by what it is used for. */
#pragma once

#include "snapshot/scan.h"
#include "target/memory/page_sets.h"

/* A new set: the whole pages of the native heaps that no block is on. */
GArray *areas_unused_pages(const struct scan *scan);
/* Sets the `areas` and the `counted` ones of a finished scan. */
void areas_measure(const struct scan *scan, const struct page_sets *pages, struct memory *memory);
