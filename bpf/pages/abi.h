/* What the programs behind --pages and user/source/pages share. */
#pragma once

#include "registry.h"

#define PAGE_BITS 12

#define PAGES_HEAP_END SETTING_PAGES /* of the owned pages that brk() gave */
_Static_assert(PAGES_HEAP_END < SETTING_PYTHON, "make room in registry.h");

/* A row's type. */
enum page_type {
    PAGE_NONE,
    PAGE_ANONYMOUS,
    PAGE_HEAP, /* anonymous, from brk() */
    PAGE_SHARED,
    PAGE_COPIED, /* on a write, from a file's page or one that a fork shares */
    PAGE_TYPES
};

#define SPAN_PAGES 48 /* fits a 512-byte hash element */

struct span_key {
    __u64 index; /* its first page over SPAN_PAGES */
    __u32 image;
    __u32 pid;
};

/* The owners of consecutive pages. */
struct span {
    __u64 changed_at;
    __u64 row[SPAN_PAGES];     /* or 0 */
    __u8 doubling[SPAN_PAGES]; /* the page stands for 2 to this power */
};

struct page_totals {
    __s64 spans;
    __u64 most_doubling;
    __u64 dropped; /* pages whose span or row found no room */
};

ASSERT_SIZE(struct span_key, 16);
ASSERT_SIZE(struct span, 440);
ASSERT_SIZE(struct page_totals, 24);
