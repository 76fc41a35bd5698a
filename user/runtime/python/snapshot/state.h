/* What the files of this folder share. */
#pragma once

#include "runtime/object_reader.h"
#include "runtime/python/build.h"

#define RECENT_TYPES 4096

struct python_module {
    uint64_t address, globals;
    uint32_t label, node;
};

struct python_root {
    uint32_t node, label;
    bool is_guess; /* a slot of a running frame, which may be above the top of its stack */
};

/* The addresses of three objects. */
struct context_value {
    uint64_t owner, variable, value;
};

struct python_heap {
    struct runtime_heap *scan;
    struct space *space;
    struct graph *graph;
    struct python_layout common;
    struct object_layout layout;
    uint64_t runtime;
    uint16_t dict_kind;

    GArray *modules;               /* struct python_module, each before those that import it */
    GHashTable *module_of_globals; /* a dict's address -> a module's label */
    GHashTable *own_modules;       /* their names */
    GArray *locals;                /* struct python_root, of the frames of threads and greenlets */
    GArray *registered;            /* struct python_root */
    GArray *greenlets;             /* their addresses */
    GArray *context_values;        /* struct context_value */

    GHashTable *types; /* address -> struct python_type */
    struct {
        uint64_t address;
        struct python_type *type; /* NULL if it is none */
    } recent_types[RECENT_TYPES];
    GHashTable *attribute_labels; /* by a string's address */
    GHashTable *codes;            /* address -> struct python_code */
    GHashTable *codes_read; /* the addresses of those in the vocabulary, and of their constants */
    GHashTable *literals;   /* the short strings that the program's own code has */

    GHashTable *wait_positions; /* an instruction's address -> its place in scan->waits, from 1 */

    GHashTable *found; /* address -> node, for blocks that no allocator listed */
    GArray *pending;   /* struct pending_object */
    int64_t may_find, may_revive;
};

static inline uint64_t word_at(const struct python_heap *heap, uint64_t address)
{
    return space_word(heap->space, address);
}

/* The field of this type in a copy of a structure. */
#define COPIED(type, copy, offset)                                           \
    ({                                                                       \
        type copied;                                                         \
        memcpy(&copied, (const uint8_t *)(copy) + (offset), sizeof(copied)); \
        copied;                                                              \
    })
