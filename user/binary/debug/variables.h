/* A file's variables and their types, by DWARF. A unit is read when one of its own is wanted. */
#pragma once

#include "binary/debug/types_store.h"

struct expression {
    Dwarf_Op *ops;
    size_t count; /* 0 if there is none */
};

struct local_variable {
    const char *name;
    const char *inlined; /* the linkage name or else the name of its function, if that is inlined */
    bool is_parameter;
    Dwarf_Die type;
    struct expression location;
};

struct frame_layout {
    struct expression base;
    GArray *variables; /* struct local_variable, the outermost first */
};

/* `data` must be the binary's, and outlive it. */
struct variable_index *variable_index_new(struct binary *binary, struct debug_data *data);
void variable_index_free(struct variable_index *index);
struct debug_data *variables_data(const struct variable_index *index);

/* The variables that are in scope at an instruction. NULL if no function is described there. */
const struct frame_layout *variables_in_frame(struct variable_index *index, uint64_t address);
/* Of the static variable that starts at `address`, or the thread-local one at that offset. */
bool variable_type(struct variable_index *index, uint64_t address, bool is_thread_local,
                   Dwarf_Die *type);
