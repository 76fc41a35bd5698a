/* From an address to functions, files and lines, by DWARF. */
#pragma once

#include "binary/elf/binary.h"

#define MAX_INLINE_DEPTH 64

/* The strings live as long as the binary; any may be NULL. */
struct source_frame {
    const char *linkage_name;
    const char *name;
    const char *definition_file;
    int definition_line;
    const char *file; /* where in the function the address lies */
    int line;
};

/* Fills in the functions at `address`, the innermost inlined one first. Returns how many. */
int binary_source_at(struct binary *binary, uint64_t address,
                     struct source_frame frames[MAX_INLINE_DEPTH]);

void source_index_free(struct source_index *index);
