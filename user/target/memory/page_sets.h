/* Which of a process's pages are in memory, and which of those other processes have too. */
#pragma once

#include "target/memory/counted_pages.h"

/* Each is a sorted set of ranges. The kernel's page of zeros takes no memory, and is in none. */
struct page_sets {
    GArray *repeated; /* resident, and counted for an earlier target */
    GArray *counted;  /* the other resident ones */
    GArray *copied;   /* of those, where the parent has another page; NULL if there is no parent */
    int64_t taken_over; /* of the counted bytes: an earlier target had them as free memory */
};

/* A page counts for the first target that uses it, or else for the first that has it. */
struct page_sharing {
    struct counted_pages *seen, *used; /* get the process's pages; NULL for a single target */
    const GArray *unused;              /* its heaps' pages that have no block; or NULL */
    pid_t parent;                      /* that it was forked from; or 0 */
    pid_t relative; /* an earlier target that is that parent, or another fork of it; or 0 */
};

struct page_sets page_sets_read(struct space *space, struct page_sharing sharing);
void page_sets_release(struct page_sets *sets);
