/* One of mimalloc's pages, which is one or more slices with blocks of one size. */
#pragma once

#include "allocator/walker.h"

#define SLICE_BYTES (64ULL << 10)
#define MAX_RECORD_BYTES 128
#define MAX_PAGE_BLOCKS UINT16_MAX

/* Offsets in a page's record, mi_page_t. */
struct page_layout {
    uint8_t bytes; /* of the whole record */
    uint8_t capacity, reserved, used;
    uint8_t free, local_free, thread_free;
    uint8_t block_size, block_size_bytes;
    /* Version 2 only: the page's heap, and in that the list of blocks whose free is delayed. */
    uint8_t heap;
    uint16_t delayed_frees;
};

struct page {
    const struct page_layout *layout;
    uint64_t record;
    struct range slices;
    uint64_t start, block_size;
    uint16_t reserved; /* the blocks that fit */
    uint16_t used;     /* when the page was listed, with those that other threads had freed */
};

/* What the pages of all copies have come to. */
struct page_listing {
    GArray *pages;   /* struct page */
    GArray *owned;   /* a set of ranges: pages, free slices and records */
    GArray *kept;    /* the part of `owned` that mi_collect() cannot give back */
    GArray *unknown; /* the part of `owned` that may have blocks which are in no page */
    GArray *unfound; /* a set of ranges that are said to be segments, but have no sound header */
    int64_t missing;
};

struct page_listing page_listing_new(void);
void page_listing_release(struct page_listing *listing);

enum page_state {
    PAGE_LISTED,
    PAGE_GONE,
    PAGE_DAMAGED
};

/* A little-endian number in a copy of a record. */
static inline uint64_t field_at(const uint8_t *record, size_t offset, size_t bytes)
{
    uint64_t value = 0;

    memcpy(&value, record + offset, bytes);
    return value;
}

/* Whether `bytes`, a copy of the page's record, agrees with where the page is said to lie. */
bool page_is_sound(const struct page *page, const uint8_t *bytes);
/*
 * Fills the slab, whose bitmap has room for MAX_PAGE_BLOCKS, as the page is now. Delayed frees stay
 * in use. Adds to `missing` the bytes that a page which never rests leaves in doubt.
 */
enum page_state page_read_blocks(struct space *space, const struct page *page, struct slab *slab,
                                 int64_t *missing);
/* The block in use that seems to start at `address`; empty if there is none. */
struct range page_block_at(struct space *space, const struct page *page, uint64_t address);
