/* One copy of gperftools' tcmalloc, as releases from 2.7 on lay it out. */
#pragma once

#include "allocator/walker.h"

#define MAX_CLASSES 128
#define TRANSFER_SLOTS 64
#define TRIES 8

enum span_location {
    SPAN_IN_USE,
    SPAN_FREE,
    SPAN_RETURNED /* to the kernel */
};

/* A run of the allocator's pages: free, one large block (class 0), or small blocks of one class. */
struct span {
    uint64_t first_page, pages, next, previous;
    uint64_t free_list;
    uint16_t handed_out; /* to the program or to a cache */
    uint8_t size_class;
    uint8_t location : 2;
};

/* There is one for each class. Its slots hold batches of blocks on their way between threads. */
struct central_list {
    uint64_t lock, size_class;
    struct span full, partial; /* the heads of lists */
    uint64_t span_count, free_count;
    struct {
        uint64_t head, tail;
    } slots[TRANSFER_SLOTS];
    uint32_t used_slots;
} __attribute__((aligned(64)));

struct size_map {
    uint32_t batch[MAX_CLASSES], size[MAX_CLASSES];
    uint64_t pages[MAX_CLASSES]; /* of a span */
};

struct copy {
    struct space *space;
    struct range file;                /* its code and data */
    uint64_t central;                 /* the first central list */
    unsigned class_count, class_room; /* the second is the length of arrays by class */
    struct size_map classes;
    unsigned page_bits, leaf_bits;
    struct range root;     /* of the page map, whose leaves have a span for each page */
    uint64_t system_bytes; /* the address of that counter, which is the size of all spans */
    GArray *thread_caches; /* uint64_t: those that static variables point to */
};

/* layout.c */

/* The address of the file's central lists, or 0. Reads little of a file that has none. */
uint64_t layout_find_central(struct space *space, const struct loaded_file *file);
/* Fills in the classes and the page map of a copy that has `central`, if they pass the checks. */
bool layout_read(struct copy *copy, const struct loaded_file *file);

/* Whether the block is the MallocExtension that older releases make at their start, and drop. */
bool layout_is_dropped_extension(const struct copy *copy, uint64_t block);

/* spans.c */

/* The address of the span's record that the page map has for `address`, or 0. */
uint64_t spans_look_up(const struct copy *copy, uint64_t address);
/* Adds the pages of the page map and of the spans' records to `records`, a set of ranges. */
void spans_walk(const struct copy *copy, const GArray *cached, GArray *records,
                struct heap_sink *sink);
struct range spans_block_at(const struct copy *copy, uint64_t address);

/* caches.c */

/* Fills in `thread_caches`. Returns false if there is none. */
bool caches_find(struct copy *copy, const struct loaded_file *file);
/* Returns the sorted addresses of the cached blocks, and adds the threads' caches to `records`. */
GArray *caches_list_blocks(const struct copy *copy, GArray *records, struct heap_sink *sink);
