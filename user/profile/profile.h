/*
 * A profile, as plain data: names, facts of the run, what was measured, and how far to trust that.
 * Formats take a selection of it (selection.h).
 */
#pragma once

#include "profile/gc.h"
#include "profile/names.h"
#include "profile/process.h"
#include "profile/quality.h"
#include "profile/sample.h"
#include "profile/timeline.h"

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
    bool was_scan_refused; /* for lack of memory; not saved */
    bool is_snapshot;      /* its stacks are paths of references */
    bool lacks_endings;    /* which processes ended, and their memory, were not recorded */
    enum counter metric;   /* that the findings and advice are about */
};

struct measurements {
    GPtrArray *processes;
    GPtrArray *samples;
    uint64_t last_serial; /* of any sample so far, including those that trimming has merged */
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
    struct name_tables names;
    struct run_facts run;
    struct measurements data;
    struct quality quality;
    struct survey *survey; /* if `why` made the profile; else NULL */
};

struct profile *profile_new(void);
void profile_free(struct profile *profile);

bool profile_is_sampled(const struct profile *profile);
struct counters profile_totals(const struct profile *profile);
