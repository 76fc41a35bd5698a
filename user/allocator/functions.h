/* The allocator functions that a file defines. */
#pragma once

#include "binary/code/sites.h"
#include "heap/abi.h"

struct heap_function {
    enum heap_op op;
    struct arguments arguments; /* in the order that enum heap_op gives */
    bool may_throw;
    const char *name;
};

struct heap_functions {
    GHashTable *by_address; /* struct heap_function; names often share an address */
    bool takes_backtraces;  /* the allocator may, for a profile of its own */
    bool is_interposer;     /* the file looks up another allocator, and passes calls on to it */
};

struct heap_functions find_heap_functions(struct binary *binary);
/* Whether an imported function of this name is one that gets probes where it is defined. */
bool is_allocator_import(const char *name);
