/*
 * Go's `moduledata`, through which its runtime finds the table of functions. Nothing else says
 * where the table and the code are, whatever the release and the linker.
 */
#pragma once

#include "binary/elf/binary.h"

struct go_module {
    struct range table;
    uint64_t text; /* what the table's addresses count from; C code may lie before it */
};

/* For Go 1.18 and later. */
bool go_module_find(const struct binary *binary, struct go_module *module);
