/* Opening a file's DWARF so that libdw can be trusted with it, and opens no file by itself. */
#pragma once

#include <elfutils/libdw.h>

#include "binary/elf/binary.h"

/* Which sections are read. */
enum dwarf_use {
    DWARF_LINES,
    DWARF_VARIABLES
};

struct dwarf_file {
    Dwarf *dwarf;
    enum dwarf_use use;
    struct dwarf_file *supplement; /* or NULL */
    GPtrArray *buffers;            /* of the sections that we unpacked */
    uint64_t size;
};

/* NULL if it has no DWARF that can be read. */
struct dwarf_file *dwarf_file_open(struct binary *binary, enum dwarf_use use);
void dwarf_file_free(struct dwarf_file *file);

/*
 * Turns a skeleton unit of `holder`, whose DWARF is `file`, into the unit in its .dwo file. False
 * if that is not found. Call it once for a unit.
 */
bool dwarf_file_join_split(struct dwarf_file *file, const struct binary *holder, Dwarf_Die *unit);
