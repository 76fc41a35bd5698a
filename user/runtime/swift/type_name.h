/* Names a Swift type from the nodes that the probes copied out of an untrusted process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "swift/abi.h"

struct type_source {
    /* `address` is as in struct type_key. */
    bool (*find)(void *data, uint64_t address, struct type_node *node);
    void *data;
};

/* A name for g_free(), such as "Shop.Box<Swift.Int>". `type` is a row's. NULL if it is unknown. */
char *swift_type_name(const struct type_source *source, uint64_t type);
