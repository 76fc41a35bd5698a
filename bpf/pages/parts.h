/* What --pages keeps in the core's structs; see bpf/parts.h. */
#pragma once

#include <linux/types.h>

#define PLAIN_MAPPINGS 4

struct page_range {
    __u64 first, end;
};

struct page_settings {
    __u64 heap_end;    /* of the owned pages that brk() gave */
    __u64 memory;      /* the kernel's address of the address space that has the pages */
    __u64 final_image; /* the image, once it has had its last review */
    __u64 maps_shared_files;
    struct page_range ours;                  /* our own library */
    struct page_range plain[PLAIN_MAPPINGS]; /* some mappings that are no pools */
};

struct page_config {
    __u32 max_spans;
    __u32 announces_code; /* as no uprobe in the dynamic loader does */
};
