/* The allocator functions that a file defines. */
#pragma once

#include "binary/code/call_sites.h"
#include "heap/abi.h"

struct heap_function {
    enum heap_op op;
    struct arguments arguments; /* in the order that enum heap_op gives */
    bool may_throw;
    const char *name;
    /* For one that may throw: a function that gives the same block, or NULL in place of that. */
    struct stand_in {
        uint64_t address;           /* or 0 */
        struct arguments arguments; /* those of the throwing function that it takes, in order */
    } stand_in;
};

struct heap_functions {
    GHashTable *by_address; /* struct heap_function; names often share an address */
    bool takes_backtraces;  /* the allocator may, for a profile of its own */
    bool is_interposer;     /* the file looks up another allocator, and passes calls on to it */
};

struct heap_functions find_heap_functions(struct binary *binary);
/* How to follow the calls of the function at `address`. */
struct callee heap_callee(const struct heap_functions *functions, uint64_t address);
/* A function of the program into which the linker has copied an allocator's free; or NULL. */
const char *find_inlined_free(struct binary *binary);
/* Whether an imported function of this name is one that gets probes where it is defined. */
bool is_allocator_import(const char *name);
/* Likewise, but not one that only frees. */
bool is_allocating_import(const char *name);
