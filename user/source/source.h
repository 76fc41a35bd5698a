/* A source of events: it adds to rows in the kernel, and says what they mean. */
#pragma once

#include "binary/code/sites.h"
#include "probe/ledger.h"
#include "probe/links.h"
#include "profile/profile.h"
#include "target/entry.h"

/* What a language can add to a run. */
enum supply {
    SUPPLY_FRAMES = 1 << 0,     /* in the stacks of any source */
    SUPPLY_OBJECTS = 1 << 1,    /* and tasks, each counted by a probe */
    SUPPLY_PICKS = 1 << 2,      /* frames and types for the blocks that the sampler picks */
    SUPPLY_GC_FIGURES = 1 << 3, /* read from the runtime's own counters */
    SUPPLY_GC_PAUSES = 1 << 4,  /* from probes on its collector */
    SUPPLY_SHUTDOWN = 1 << 5,   /* when the runtime begins to free everything */
};

/* The supplies that need the language's own BPF programs. */
#define PROBED_SUPPLIES (SUPPLY_OBJECTS | SUPPLY_PICKS | SUPPLY_GC_PAUSES)

/* What a source works with, and what the run's plan asks of it. */
struct context {
    struct kernel *kernel;
    struct ledger *ledger;
    struct profile *profile;
    unsigned supplies;       /* enum supply, for a language */
    unsigned block_counters; /* that a row of allocations has */
    unsigned page_counters;
    bool frees;
    bool is_exact_at_first;     /* bursts may follow, which see no frees and no regions */
    const char *why_no_returns; /* if no process of this run may get a return probe */
    bool system_wide;
    const GPtrArray *regions; /* the functions that --region names */
    uint64_t sample_bytes;    /* for the sampler */
    bool injects;
};

/* A block on the ledger. */
struct live_block {
    struct range range;
    uint64_t row;
    int64_t count, bytes; /* that the block stands for */
};

/* What an event asks of the loop. */
enum event_effect {
    EFFECT_NONE,
    EFFECT_NEW_PROBES, /* the source has planned more */
    EFFECT_SHUTDOWN,   /* a runtime of the image has begun to shut down */
};

struct row_meaning {
    const char *type; /* a string of the profile, or NULL */
    unsigned measured;
};

/* Every function but `create` may be NULL. They are listed in the order of a run. */
struct source {
    enum origin origin;
    const struct bpf_code *code;
    bool is_rare; /* few targets need `code`, so it is not loaded ahead */
    /* Functions that allocate without malloc. A process is also entered when it calls one. */
    const char *const *allocating_functions; /* ends with NULL; or NULL */

    /* Returns the state that the others get. */
    void *(*create)(const struct context *context);
    /*
     * For events that are no uprobes: attaches its programs with kernel_trace(). A stop detaches
     * all of `code`, and may be followed by another start.
     */
    bool (*start)(void *state, GError **error);
    /* For uprobes: appends struct probe, once for each ELF file that a target maps. */
    void (*plan)(void *state, struct module *module, GArray *probes);
    /*
     * After an image's mappings changed, before its new probes are attached. Returns whether the
     * source measures something there even if no probe adds to a row.
     */
    bool (*prepare)(void *state, struct image *image);
    /*
     * Each time a process is entered, once its allocators are hooked: readies the `sampler` in it
     * for what the source samples. The other threads keep running.
     */
    void (*hook)(void *state, struct image *image, const struct mapping *sampler,
                 struct entry *entry);
    void (*fork)(void *state, const struct image *parent, struct image *child);
    /* An EVENT_SOURCE; `image` is NULL if it is unknown. */
    enum event_effect (*on_event)(void *state, struct image *image, const struct event *event,
                                  size_t size);
    /* After any source's EFFECT_SHUTDOWN. */
    void (*on_shutdown)(void *state, struct image *image);
    /* Before rows are read. `last` if the image is held at its exit, or profiling has stopped. */
    void (*poll)(void *state, struct image *image, bool last);
    /* For each new row of this origin. */
    struct row_meaning (*describe)(void *state, struct image *image, const struct row *row);
    /* Once for each poll, after rows are read. `last` if profiling has stopped. */
    void (*after_poll)(void *state, bool last);
    /* For events that are no uprobes: adds how many there have been, and what they cost. */
    void (*add_cost)(void *state, int64_t *hits, int64_t *ns);
    /* If the source has its own way to enter blocks on the ledger: as list_plain_blocks(). */
    void (*list_blocks)(void *state, const struct image *image, GArray *blocks);
    /* Just before counting stops for good. */
    void (*before_stop)(void *state);
    /* These release what the source keeps for an image, for a file, and for the run. */
    void (*release_image)(void *state, struct image *image);
    void (*release_module)(void *state, const struct module *module);
    void (*destroy)(void *state);
};

extern const struct source heap_source, sampler_source, pages_source, regions_source;
/* Every source that is no language. Ends with NULL. */
extern const struct source *const all_sources[];

/* A diagnostic that is about no one process. */
#define warn(context, kind, ...) diagnose(&(context)->profile->quality, kind, 0, __VA_ARGS__)

/* Appends `probe` at `site`, with `site.cookie`. */
void add_probe(GArray *probes, const struct module *module, struct probe probe, struct site site);
/* Keeps the probes from index `first` on to one phase of the run, if that has phases. */
void keep_to_phase(const struct context *context, GArray *probes, guint first, enum phase phase);
/* From now on, allocations made by the call at `edge` are not counted as native ones. */
void mark_inner_call(const struct context *context, const struct module *module,
                     const struct edge *edge, enum inner_call kind);
/* Appends struct live_block for each of the image's entries on the ledger. */
void list_plain_blocks(const struct ledger *ledger, const struct image *image, GArray *blocks);
/* Neither probes nor hooks see the calls of an allocator that has no entry. */
void warn_if_allocator_is_inlined(const struct context *context, const struct module *module);
/* A refusal comes with a warning that the function's calls are missing. */
bool may_plan_return_probe(const struct context *context, const struct module *module,
                           const char *function);
