/* Divides a process's resident memory into areas. */
#pragma once

#include "snapshot/scan.h"

/* Once the allocators' heaps are in `covered`, and their own areas are set. */
void areas_complete(struct scan *scan);
