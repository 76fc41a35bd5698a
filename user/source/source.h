/* A source of events: it adds to rows in the kernel, and says what they mean. */
#pragma once

#include "binary/code/sites.h"
#include "probe/ledger.h"
#include "probe/links.h"
#include "profile/profile.h"
#include "target/image.h"

/* What sources work with, and what the run asks of them. */
struct context {
    struct kernel *kernel;
    struct ledger *ledger;
    struct profile *profile;
    bool objects;     /* if false, a language measures only its garbage collector */
    bool only_frames; /* nor that: it gives its frames to the stacks of pages, with no probe */
    bool pages;
    bool frees;
    const char *why_no_returns; /* if no process of this run may get a return probe */
    bool system_wide;
    const GPtrArray *regions; /* the functions that --region names */
    uint64_t sample_bytes;
    bool injects;
};

struct row_meaning {
    const char *type; /* a string of the profile, or NULL */
    unsigned measured;
};

/* Every function but `create` may be NULL. They are listed in the order of a run. */
struct source {
    enum origin origin;
    const struct bpf_code *code;

    /* Returns the state that the others get. */
    void *(*create)(const struct context *context);
    /* For events that are no uprobes: attaches its programs with kernel_trace(). */
    bool (*attach)(void *state, GError **error);
    /* For uprobes: appends struct probe, once for each ELF file that a target maps. */
    void (*plan)(void *state, struct module *module, GArray *probes);
    /*
     * After an image's mappings changed, before its new probes are attached. Returns whether it
     * measures something there even if no probe adds to a row.
     */
    bool (*prepare)(void *state, struct image *image);
    void (*fork)(void *state, const struct image *parent, struct image *child);
    /* An EVENT_SOURCE; `image` is NULL if it is unknown. Returns whether it planned more probes. */
    bool (*on_event)(void *state, struct image *image, const struct event *event, size_t size);
    /* Before rows are read. `last` if the image is held at its exit, or profiling has stopped. */
    void (*poll)(void *state, struct image *image, bool last);
    /* For each new row of this origin. */
    struct row_meaning (*describe)(void *state, struct image *image, const struct row *row);
    /* Once for each poll, after rows are read. `last` if profiling has stopped. */
    void (*after_poll)(void *state, bool last);
    /* For events that are no uprobes: adds how many there have been, and what they cost. */
    void (*add_cost)(void *state, int64_t *hits, int64_t *ns);
    /* Just before counting stops for good. */
    void (*before_stop)(void *state);
    /* These release what it keeps for an image, for a file, and for the run. */
    void (*release_image)(void *state, struct image *image);
    void (*release_module)(void *state, const struct module *module);
    void (*destroy)(void *state);
};

extern const struct source heap_source, sampler_source, pages_source, regions_source;

/* A diagnostic that is about no one process. */
#define warn(context, kind, ...) diagnose(&(context)->profile->quality, kind, 0, __VA_ARGS__)

/* Appends `probe` at `site`, with `site.cookie`. */
void add_probe(GArray *probes, const struct module *module, struct probe probe, struct site site);
/* From now on, allocations made by the call at `edge` are not counted as native ones. */
void mark_inner_call(const struct context *context, const struct module *module,
                     const struct edge *edge, enum inner_call kind);
/* If not, it says that the function's calls are missing. */
bool may_plan_return_probe(const struct context *context, const struct module *module,
                           const char *function);
