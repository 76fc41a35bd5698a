/* What the programs behind --pages and user/source/pages share. */
#pragma once

#include "processor.h"
#include "registry.h"

#define OUR_LIBRARIES "liballocprof-" /* how their names begin */

/* A row's type. */
enum page_type {
    PAGE_NONE,
    PAGE_ANONYMOUS,
    PAGE_HEAP, /* anonymous, from brk() */
    PAGE_SHARED,
    PAGE_COPIED, /* on a write, from a file's page or one that a fork shares */
    PAGE_LAZY,   /* given back with MADV_FREE */
    PAGE_TYPES
};

/* Some pages are also summed for their whole image. */
enum page_tag {
    TAG_NONE,
    TAG_APART_ANONYMOUS, /* plainly in no allocator's pool */
    TAG_APART_HEAP,
    TAG_OURS, /* in no row */
    PAGE_TAGS
};

struct tagged_bytes {
    __s64 of[PAGE_TAGS];
};

#define SPAN_PAGES 48          /* fits a 512-byte hash element */
#define SPAN_COUNTS_PER_SPAN 4 /* the room in the map span_counts */

struct span_key {
    __u64 index; /* its first page over SPAN_PAGES */
    __u32 image;
    __u32 pid;
};

/* A row's key is odd. A page that is freed lazily keeps the key, less 1, until it is written. */
#define IS_LAZY(owner) ((owner) && !((owner)&1))

#define MARK(tag, doubling) ((tag) << 4 | (doubling))
#define MARK_TAG(mark) ((mark) >> 4 & 3)
#define MARK_DOUBLING(mark) ((mark)&15) /* the page stands for 2 to this power */

/* The owners of consecutive pages. */
struct page_span {
    __u64 changed_at;
    __u64 row[SPAN_PAGES]; /* or 0 */
    __u8 mark[SPAN_PAGES];
};

struct page_totals {
    __s64 spans;
    __u64 most_doubling;
    __u64 dropped;      /* pages whose span or row found no room */
    __u64 search_steps; /* that releases and moves took to find their spans */
    __u64 hits, ns;     /* how often pages were charged or released, and what that took */
    /* Read at every fault, so kept off the cache line above. */
    __u64 padding[2];
    __u64 memory_base; /* where the kernel maps physical memory; 0 if page tables cannot be read */
    __u32 watches_faults; /* of any process */
    __u32 unused;
};

ASSERT_SIZE(struct tagged_bytes, 32);
ASSERT_SIZE(struct span_key, 16);
ASSERT_SIZE(struct page_span, 440);
ASSERT_SIZE(struct page_totals, 80);
