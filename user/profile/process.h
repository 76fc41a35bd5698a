/* A profiled process image, and its resident memory. */
#pragma once

#include "containers.h"

struct profile;

/* What a part of resident memory is used for. */
enum area {
    AREA_PYTHON,
    AREA_PYTHON_FREE,
    AREA_MALLOC,
    AREA_MALLOC_FREE,
    AREA_ANONYMOUS,
    AREA_STACK,
    AREA_SHARED,
    AREA_FILE,
    AREA_GO,
    AREA_JULIA,
    AREA_JAVA,
    AREA_V8,
    AREA_LAZY_FREE, /* given back with MADV_FREE, for the kernel to take when it is short */
    AREA_COUNT
};

extern const char *const area_names[AREA_COUNT];

/* Bytes, as /proc gives them. Anonymous memory is resident or swapped. */
struct memory {
    bool is_known;
    bool counts_pages_once; /* else `counted` equals `areas`, as in an older snapshot */
    bool is_stale;          /* the process ended some time after it was last read */
    int64_t rss_start, rss_end, rss_peak;
    int64_t anon_start, anon_end;
    int64_t older_frees;         /* of blocks older than the profile */
    int64_t areas[AREA_COUNT];   /* in a snapshot */
    int64_t counted[AREA_COUNT]; /* the areas, less the pages that an earlier target has too */
    int64_t copied;    /* of those, what differs from the process that it was forked from */
    int64_t unsettled; /* what a scan caught mid-change */

    /* Measured for the warnings on growth, which a saved profile has in their place. */
    int64_t anon_least; /* that any poll has seen */
    int64_t shared_growth;
    int64_t data_growth; /* of private writable address space */
};

/* What the files of a process show of the ways to look into it. */
enum process_trait {
    TRAIT_DYNAMIC = 1 << 0,
    TRAIT_MALLOC = 1 << 1,        /* it has one with a symbol */
    TRAIT_LINKED_MALLOC = 1 << 2, /* in a dynamic program itself */
    TRAIT_OTHER_MALLOC = 1 << 3,  /* jemalloc, tcmalloc or mimalloc */
    TRAIT_GLIBC = 1 << 4,
    TRAIT_PYTHON = 1 << 5,
    TRAIT_REFUSES_SAMPLER = 1 << 6,
    TRAIT_FOREIGN = 1 << 7,           /* it has no code for our processor */
    TRAIT_CLOSED_FREE_LISTS = 1 << 8, /* the sampler sees each tuple, list and dict of its Python */
};

#define TRAIT_COUNT 9

extern const char *const trait_names[TRAIT_COUNT];

/* The addresses of pointers that were taken for one array, which the first names. */
struct merged_pointers {
    uint64_t first, last;
};

/* A file in which some holders have only addresses. */
struct stripped_file {
    const char *module, *path, *build_id;
    GArray *merged; /* struct merged_pointers */
};

struct profile_process {
    int pid; /* 0 if it stands for several ended ones of one name */
    uint32_t image;
    const char *comm;
    const char *container;
    const char *pod_uid;               /* of that container's Kubernetes pod, or NULL */
    const char *not_covered;           /* why we could not see into it, or NULL */
    const struct collected_heap *heap; /* or NULL */
    unsigned traits;                   /* enum process_trait */
    bool late;                         /* it ran for a moment without its probes */
    bool ended;
    bool was_killed;
    bool was_replaced; /* by an exec */
    bool is_scanned;
    bool is_notable; /* a report lists the process even without samples */
    int samples;
    struct memory memory;
    GArray *stripped_files; /* or NULL */

    /* Measured for the warnings on growth too. */
    int64_t most_live_bytes;    /* that its rows held at any poll, or at the total's peak */
    int64_t unattributed_bytes; /* under --pages: of its growth, with no page fault */
    int64_t pooled_bytes;       /* under --pages: in the pools of an allocator that we know */
};

struct profile_process *profile_add_process(struct profile *profile, int pid, uint32_t image);
void process_free(void *process);
/* Returns the `merged` of that module's entry. */
GArray *process_add_stripped_file(struct profile_process *process, const char *module,
                                  const char *path, const char *build_id);
/* PID -> the name of its latest image. */
GHashTable *profile_process_names(const struct profile *profile);
