/* An arena's slab begins with the vtable of its first object, but is no object of that class. */
#pragma once

#include "snapshot/scan.h"

#define LEAST_SLAB_BYTES 4096

struct possible_slab {
    uint32_t node;
    uint64_t vtable;
    struct range block;
};

/* Takes the class from each struct possible_slab that is shown to be a slab. */
void slabs_drop_classes(struct scan *scan, const GArray *blocks);
