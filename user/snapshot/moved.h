/* A running process moves its tables, so the copy that a scan has read may be the old one. */
#pragma once

#include "snapshot/scan.h"

typedef void table_visitor(void *data, struct range table);

/* Visits the large native blocks that the word at `address` leads to right now. */
void moved_visit_tables(struct scan *scan, uint64_t address, table_visitor *visit, void *data);
