/*
 * A copy of the pointers in static data and stacks. By the time that a scan reads those, they may
 * lead to blocks that are newer than any that it knows.
 */
#pragma once

#include "snapshot/pointers.h"

/* For scan.early_roots. NULL on failure. */
GArray *early_roots_record(const struct scan_request *request);
/* Visits those that were in the range, if the process has run and they still count. */
void early_roots_visit(struct scan *scan, struct range range, pointer_visitor *visit, void *data);
