/*
 * The options, resolved once into what a run measures and with which instruments. Other code asks
 * the plan what it can do, and never which option was given.
 */
#pragma once

#include "runtime/language.h"

/* The options that choose how to measure, as they were given. */
struct wishes {
    unsigned runtimes; /* a bit for each enum origin, unless --runtime leaves it out */
    bool frees;
    bool pages;
    bool gc_only;
    bool inject;
    bool exact;
    bool starts_command;
    bool windows;         /* for `why`, in place of all the above */
    bool spares_machine;  /* -a, with no option that needs exact figures */
    double max_overhead;  /* in percent; 0: no budget */
    guint64 sample_bytes; /* 0: no sampling */
};

#define DEFAULT_WISHES ((struct wishes){.runtimes = ~0U, .frees = true})

struct instrument {
    const struct source *source;     /* NULL if the run has none of this origin */
    const struct language *language; /* whose source that is; or NULL */
    unsigned supplies;               /* enum supply: what the run asks of the language */
    bool measures;                   /* a process counts as covered where the source finds work */
};

struct plan {
    struct instrument instruments[ORIGIN_COUNT];
    const struct coverage_terms *terms;
    enum count_method method;
    double max_overhead;   /* the budget of METHOD_BURSTS, in percent */
    double exact_overhead; /* that budget while the run `is_exact_at_first`; else 0 */
    uint64_t sample_bytes; /* the mean gap of METHOD_SAMPLING */

    unsigned block_counters; /* what each row of allocations has; 0 if there are no such rows */
    unsigned page_counters;  /* likewise for pages */
    bool follows_frees;
    bool is_exact_at_first;    /* until the budget's first pause; then plan_in_bursts() holds */
    bool counts_requests;      /* the failed ones too, as no probe sees a result */
    bool sees_every_block;     /* so a block that is not on the ledger is older than the run */
    bool only_collectors;      /* there are GC figures, and no rows */
    bool places_probes;        /* otherwise no process is trapped, or held at a shutdown */
    bool rows_track_residency; /* a process's memory moves only when its rows do */
    bool injects_sampler;      /* into a command, or into running processes */
    bool is_steered;           /* no instrument runs until the caller says so: collect/steer.h */
};

/* The wishes need not fit together; plan_check() says whether they do. */
struct plan plan_resolve(const struct wishes *wishes);
/* For `why`. */
struct plan plan_of_windows(void);
/* What is left of a plan that was exact at first. */
struct plan plan_in_bursts(const struct plan *plan);
