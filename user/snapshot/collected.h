/* Where a runtime's collector has its heap. */
#pragma once

#include "snapshot/scan.h"

/* Sets scan->collected and its ranges, which lie outside `covered`. */
void collected_find(struct scan *scan);
