/* What each language runtime provides. Every function but `create` may be NULL. */
#pragma once

#include "binary/sites.h"
#include "probe/links.h"
#include "profile/profile.h"
#include "target/image.h"

struct runtime_host {
    struct kernel *kernel;
    struct profile *profile;
    bool frees; /* if false, no runtime may use a return probe */
    bool gc_only;
    const GPtrArray *regions; /* the functions that --region names */
    uint64_t sample_bytes;
};

/* What a row's own runtime says about it. */
struct row_meaning {
    const char *type; /* a string of the profile, or NULL */
    unsigned measured;
};

struct runtime {
    const char *name; /* as --runtime takes it; NULL if that cannot name it */
    enum origin origin;
    const struct bpf_code *code;

    /* Returns the state that the others get. */
    void *(*create)(const struct runtime_host *host);
    void (*destroy)(void *state);

    /* Once for each ELF file that a target maps: appends struct probe. */
    void (*plan)(void *state, struct module *module, GArray *probes);
    /* Whether return probes harm a process that maps this file. Asked whatever --runtime says. */
    bool (*forbids_returns)(struct binary *binary);
    /* Takes the place of `plan` in such a process. */
    void (*plan_entries)(void *state, struct module *module, GArray *probes);
    /* After an image's mappings changed, before its new probes go in. */
    void (*prepare)(void *state, struct image *image);
    void (*fork)(void *state, const struct image *parent, struct image *child);
    /* An EVENT_RUNTIME. The image is NULL if its own event was lost. */
    void (*on_event)(void *state, struct image *image, const struct event *event, size_t size);
    /* Before rows are read. `last` if the image is held at its exit, or profiling has stopped. */
    void (*poll)(void *state, struct image *image, bool last);
    /* Once for each poll, after rows are read. `last` if profiling has stopped. */
    void (*after_poll)(void *state, bool last);
    /* After its last rows have been read. */
    void (*release)(void *state, struct image *image);

    /* Appends struct frame for `raw`, innermost first, or returns false if it is not its frame. */
    bool (*name_frame)(void *state, struct image *image, uint64_t raw, GPtrArray *frames);
    /* May reorder or drop the named frames of any row, whatever its origin. */
    void (*edit_stack)(void *state, struct image *image, GPtrArray *frames);
    struct row_meaning (*describe)(void *state, struct image *image, const struct row *row);
};

/* Ends with NULL. */
extern const struct runtime *const runtimes[];

/* Says it now, once, and keeps it for the report. */
void host_warn(const struct runtime_host *host, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Appends `probe` at `site`, with `site.cookie`. */
void add_probe(GArray *probes, const struct module *module, struct probe probe, struct site site);
/* From now on, allocations made by the call at `edge` are not counted as native ones. */
void mark_inner_call(const struct runtime_host *host, const struct module *module,
                     const struct edge *edge);
