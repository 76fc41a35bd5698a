/*
 * Which units may describe a static variable. DWARF has no index of those by address, and parsing
 * every unit takes seconds. But an address is easy to find among a unit's bytes.
 */
#pragma once

#include "binary/debug/types_store.h"

struct unit_hint {
    uint64_t address; /* or the offset of a thread-local variable */
    uint64_t unit;    /* its place in debug_data.units */
};

/* A new array of struct unit_hint, by address. A few may be there by chance. */
GArray *unit_hints_find(const struct binary *binary, const struct debug_data *data);
