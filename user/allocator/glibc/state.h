/* What the files of this folder share. */
#pragma once

#include "allocator/walker.h"

#define PREVIOUS_IN_USE 1
#define IS_MAPPED 2
#define SIZE_FLAGS 7ULL
#define HEADER 16
#define MIN_CHUNK 32
#define CHUNK_OVERHEAD 8 /* between one block and the next */

struct chunk {
    uint64_t previous_size, head, link, key;
};

/* Each copy of the C library has one main arena, as after dlmopen(). */
struct main_arena {
    uint64_t address;
    uint64_t mapped_accounts; /* the address of its struct mapped_accounts, or 0 */
};

struct walk {
    struct space *space;
    struct heap_sink *sink;

    GArray *mains;           /* struct main_arena */
    GArray *others;          /* the addresses of all other arenas */
    uint64_t top_offset;     /* in an arena */
    GHashTable *keys;        /* the words among which the thread caches' random key is */
    GHashTable *fast_chunks; /* free, though their neighbours do not say so */
};
