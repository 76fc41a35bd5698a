/* What the files of this folder share. */
#pragma once

#include "allocator/walker.h"

#define PREVIOUS_IN_USE 1
#define IS_MAPPED 2
#define SIZE_FLAGS 7ULL
#define HEADER 16
#define MIN_CHUNK 32
#define CHUNK_OVERHEAD 8 /* between one block and the next */

#define FAST_BINS 16 /* their offset in an arena */
#define FAST_BIN_COUNT 10
#define MAX_CACHED_CHUNK (8 << 20) /* glibc.malloc.tcache_max allows 4 MiB from 2.42 */
#define SMALL_CACHE_BINS 64        /* one for each 16 bytes */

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
    unsigned broken_bins;    /* a bit for each size whose fast bin is broken in some arena */
    bool hides_links;        /* as far as is known */
    bool has_guessed_links;
};
