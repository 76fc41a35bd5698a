/* The holder for a pointer in static data. Without symbols, neighbours tell what is one variable.
 */
#pragma once

#include "target/memory/files.h"

/* Pointers into one block that lie so close are taken for one variable. */
#define CONTAINER_BYTES 32

/* It begins as zeros, and sees a file's pointers in order. */
struct variable_namer {
    struct range row;          /* of pointers close together, as in an array */
    unsigned length;           /* in variables */
    uint8_t counts[64];        /* of the row's blocks, by the bits of their size */
    uint64_t last, last_block; /* the pointer that began the last variable, and its block */
};

/* A new string. Notes in file->arrays each row whose pointers share a name. */
char *name_static_pointer(struct variable_namer *namer, struct loaded_file *file, uint64_t address,
                          struct range block);
