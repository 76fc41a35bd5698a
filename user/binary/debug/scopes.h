/* Finding the DIEs at an address. clang writes no .debug_aranges, and libdw's search is linear. */
#pragma once

#include <elfutils/libdw.h>

#include "binary/elf/binary.h"

struct die_range {
    struct range range;
    uint64_t id; /* by which the caller finds the DIE again */
};

typedef void die_visitor(void *data, Dwarf_Die *die, int tag);

/* Appends struct die_range. `count` is of all that the file has given, which are bounded. */
void die_add_ranges(Dwarf_Die *die, uint64_t id, GArray *ranges, size_t *count);
/* For sorted ranges. NULL if none holds the address. */
const struct die_range *die_range_at(const GArray *ranges, uint64_t address);
/* Visits all of a unit's DIEs, except those inside inlined calls and enumerations. */
void unit_visit(Dwarf_Die *unit, die_visitor *visit, void *data);
/* Goes on to the block or inlined call at `address` that is directly inside, if there is one. */
bool enter_scope(Dwarf_Die *scope, uint64_t address);
/* An attribute of the DIE, or of the one that it is an instance of; or NULL. */
const char *die_string(Dwarf_Die *die, unsigned name);
