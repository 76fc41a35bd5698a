/*
 * A profile, as plain data. It owns everything that it points to. Its strings are printable and
 * interned, and so are functions, frames and stacks: equal ones have equal addresses. While it
 * grows, those that are out of use are freed now and then (unused.h).
 */
#pragma once

#include "containers.h"
#include "profile/quality.h"

struct function {
    const char *module;
    const char *name;
    const char *file; /* of the definition, or NULL */
    int line;
    const char *symbol;   /* tells it from others of its name where there is no file; or NULL */
    const char *path;     /* of its ELF file, as the target knew it; or NULL */
    const char *build_id; /* of that file, in hexadecimal; or NULL */
    bool qualified;       /* it goes by "module:name" even in folded stacks */
    bool unnamed;
    bool wrapper;     /* its allocations are its caller's */
    bool interpreted; /* the allocations of the native code that it calls are its own */

    /* Filled in by profile_function(). */
    const char *region;
    const struct function
        *first_build; /* of those that differ only in their ELF file; NULL if it is */
};

struct frame {
    const struct function *function;
    const char *file; /* where in the function, or NULL */
    int line;
    uint64_t address; /* in its ELF file, if a debug file could say more of it later; or 0 */
};

struct stack {
    int users;
    bool truncated;
    guint depth;
    const struct frame *frames[]; /* innermost first */
};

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
    bool is_stale; /* the process ended some time after it was last read */
    int64_t rss_start, rss_end, rss_peak;
    int64_t anon_start, anon_end;
    int64_t shared_start, shared_growth; /* not saved */
    int64_t anon_least;                  /* that any poll has seen; not saved */
    int64_t data_start, data_growth;     /* of private writable address space; not saved */
    int64_t older_frees;                 /* of blocks older than the profile */
    int64_t areas[AREA_COUNT];           /* in a snapshot */
    int64_t unsettled;                   /* what a scan caught mid-change */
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
    TRAIT_FOREIGN = 1 << 7, /* it has no x86-64 code */
};

#define TRAIT_COUNT 8

extern const char *const trait_names[TRAIT_COUNT];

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
    bool is_spared;     /* by trimming, as one of the latest that ran out of memory */
    bool awaits_saving; /* for that */
    bool was_replaced;  /* by an exec */
    bool is_scanned;
    bool is_notable; /* it is kept even without samples */
    int samples;
    struct memory memory;
    int64_t most_live_bytes; /* that any poll has seen */
    /* Under --pages. */
    int64_t unattributed_bytes;
    int64_t pooled_bytes; /* in the pools of an allocator that we know */
};

struct sample {
    uint64_t serial;                 /* unlike its address, not used again once it is trimmed */
    struct profile_process *process; /* NULL in [lost] and [other] */
    struct stack *stack;
    const char *type;   /* or NULL */
    const char *thread; /* or NULL, if threads are not recorded */
    int tid;
    uint64_t size; /* the top of its size class, or 0 */
    struct counters counters;
    const char *holder; /* in a snapshot, or a view by holder; else NULL */
    GArray *holdings;   /* struct holding, if its process was scanned; or NULL */
    /* While the profile grows. */
    int64_t marked_peak; /* the total's peak that at_peak_bytes is about */
    bool has_ended;
};

#define NOT_MEASURED (-1)

/* What one generation of one collector did during the profile. */
struct gc_figures {
    int pid;
    int64_t interpreter;
    int generation;
    bool has_ended; /* nothing points to it any more */
    /* Each may be NOT_MEASURED, as it is at first. */
    int64_t collections;
    int64_t collected;
    int64_t uncollectable;
    int64_t pause_ns;
    int64_t longest_pause_ns;
    GArray *heap_bytes; /* int64_t: the heap's size after each collection; may be empty */
};

struct moment {
    int64_t time_ns;
    int64_t live_bytes;
};

/* What was true of the run as a whole. */
struct run_facts {
    int64_t start_ms; /* since 1970 */
    int64_t duration_ns;
    int64_t probe_hits;
    int64_t probe_cost_ns;
    int64_t own_cpu_ns; /* allocprof's, since profiling began; 0 if it is not known */
    bool has_threads;
    bool has_sizes;
    bool is_trimmed;
    bool is_gc_only;
    bool is_snapshot;    /* its stacks are paths of references */
    bool lacks_endings;  /* which processes ended, and their memory, were not recorded */
    enum counter metric; /* that the findings and advice are about */
};

struct measurements {
    GPtrArray *processes;
    GPtrArray *samples;
    GPtrArray *gc;
    GPtrArray *calls;
    GArray *timeline;   /* struct moment */
    GPtrArray *history; /* struct reading, oldest first */
    /* The readings count ended processes as running: in their anon_growth, in their levels. */
    bool growth_includes_ended, levels_include_ended;
    struct sample *lost;
    struct sample *other;
    unsigned measured; /* the counters that the totals have even if no sample does */
    int64_t peak_bytes;
};

struct profile {
    struct run_facts run;
    struct measurements data;
    struct quality quality;

    /* In a profile that profile_narrow() made. */
    const struct profile *whole;
    int64_t window_ns;    /* live_bytes and resident_bytes are the change in so long; or 0 */
    int64_t window_error; /* by which a stack's change may be off */
    int64_t window_anon_growth;
    bool window_lacks_anon;
    int64_t excused_bytes;

    GPtrArray *checkpoints; /* those in use, which trimming must keep right */
    uint64_t last_serial;
    GHashTable *strings; /* text -> enum text_lifetime */
    GHashTable *functions;
    GHashTable *first_builds;
    GHashTable *frames;
    GHashTable *stacks;
    guint used_count; /* of strings, functions and frames, when the unused were last freed */
};

enum text_lifetime {
    WHILE_IN_USE,
    WHOLE_RUN
};

struct profile *profile_new(void);
void profile_free(struct profile *profile);

/* It lasts as long as the profile. NULL gives NULL. */
const char *profile_string(struct profile *profile, const char *text);
/* The same, for text of which there is ever more: it lasts while it is in use. */
const char *profile_name(struct profile *profile, const char *text);
const struct function *profile_function(struct profile *profile, struct function function);
/* What tells two builds of its file apart: the build ID, or else the path; or NULL. */
const char *function_build(const struct function *function);
/* The one that stands for all its builds, which share a row. */
const struct function *row_function(const struct function *function);
const struct frame *profile_frame(struct profile *profile, const struct function *function,
                                  const char *file, int line);
const struct frame *profile_frame_at(struct profile *profile, struct frame frame);
/* A frame that stands for no code, such as "[unknown]". */
const struct frame *profile_placeholder(struct profile *profile, const char *name);
struct stack *profile_stack(struct profile *profile, const GPtrArray *frames, bool truncated);

struct profile_process *profile_add_process(struct profile *profile, int pid, uint32_t image);
/* PID -> the name of its latest image. */
GHashTable *profile_process_names(const struct profile *profile);
struct sample *profile_add_sample(struct profile *profile, struct profile_process *process,
                                  const GPtrArray *frames, bool truncated);
struct sample *profile_add_sample_at(struct profile *profile, struct profile_process *process,
                                     struct stack *stack);
/* The stack "[other]" for a view, which must add nothing to its profile. */
struct stack *other_stack(void);
/* The one sample named `name` and kept in `*slot`, made when first asked for. */
struct sample *profile_special_sample(struct profile *profile, struct sample **slot,
                                      const char *name);
struct gc_figures *profile_add_gc(struct profile *profile, int pid, int64_t interpreter,
                                  int generation);
/* Adds the live bytes as of duration_ns, and any new peak, to the timeline, which is thinned. */
void profile_add_moment(struct profile *profile, int64_t live_bytes, int64_t peak_time_ns,
                        bool last);

/* Merges the smallest samples of ended processes until at most `limit` are left, and the oldest of
 * their GC figures. */
void profile_trim(struct profile *profile, guint limit);

/* The profile that it was narrowed from, or itself. */
const struct profile *profile_whole(const struct profile *profile);

void profile_release_stack(struct profile *profile, struct stack *stack);
void sample_set_stack(struct profile *profile, struct sample *sample, const GPtrArray *frames,
                      bool truncated);

bool profile_is_sampled(const struct profile *profile);
bool sample_has_ended(const struct sample *sample);
/* Its counters, without what an ended process left live. */
struct counters sample_now(const struct sample *sample);
struct counters profile_totals(const struct profile *profile);
/* How many events have a stack that was cut. */
int64_t profile_truncated(const struct profile *profile);
