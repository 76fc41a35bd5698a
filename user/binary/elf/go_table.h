/* The table of functions that Go 1.18 and later keeps in every program, stripped or not. */
#pragma once

#include "binary/elf/binary.h"

/* From `address` on, the function has so many bytes on the stack below its return address. */
struct go_depth {
    uint64_t address;
    int64_t bytes;
};

struct go_function {
    struct range range;
    const char *name;
    bool is_outermost;
    bool switches_stacks;
    const GArray *depths; /* struct go_depth */
};

/* The function is valid only during the call. */
typedef void go_visitor(void *data, const struct go_function *function);

/* Returns false if the file has no table that we can read. */
bool go_table_visit(const struct binary *binary, go_visitor *visit, void *data);
