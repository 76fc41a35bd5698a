/* The debug data of a process's files. It outlives each look at the heap, so it is read once. */
#pragma once

#include "binary/debug/dwarf_file.h"

struct debug_data {
    struct dwarf_file *file;
    GArray *units; /* Dwarf_Die of each unit; for a skeleton, of the unit in its .dwo file */
    bool has_rust;
    struct type_index *index;
    const GPtrArray *all; /* the store's struct debug_data, in the order of opening */
};

struct type_store *type_store_new(void);
void type_store_free(struct type_store *store);

/*
 * Reads the DWARF of binary->debug, or else of the binary, unless the store has it. NULL if there
 * is none. The result lives as long as the store, and does not need the binary.
 */
struct debug_data *type_store_open(struct type_store *store, struct binary *binary);
