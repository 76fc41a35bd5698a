/* A process's mappings with their resident sizes, from /proc/PID/smaps. */
#pragma once

#include <sys/types.h>

#include "binary/elf/binary.h"
#include "processor.h"

struct vma {
    struct range range;
    uint64_t offset;
    uint64_t device, inode;
    const char *path; /* may be empty */
    int64_t resident, swapped;
    int64_t written;      /* resident, and no longer as a file has it */
    int64_t lazily_freed; /* resident, and given back with MADV_FREE */
    bool is_readable, is_writable, is_executable, is_shared, is_device;
    bool is_anonymous;  /* and private */
    bool has_guard;     /* a page or a few below, as a stack has */
    bool is_unreserved; /* by MAP_NORESERVE */
    bool is_hugetlb;
    bool shares_pages;   /* with another mapping, of any process */
    bool has_huge_pages; /* transparent ones */
    bool is_on_disk;     /* its file is on a block device */
    int fd;              /* for the reader of its file */
};

#define FD_UNOPENED (-2)

/* A new array of struct vma, by address, whose paths are in `paths`. NULL if the process is gone.
 */
GArray *mappings_read(pid_t thread, GStringChunk *paths);
/* Likewise but quickly, with no sizes, and with no care for a mapping that moves meanwhile. */
GArray *mappings_list(pid_t thread, GStringChunk *paths);
