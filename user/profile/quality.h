/* How far a profile's figures can be trusted, and what it could not see. */
#pragma once

#include "containers.h"
#include "profile/counters.h"

#define NAMED_PROCESSES 5 /* the most that warnings of one kind name */
#define ANY_PID (-1)

enum diagnostic_kind {
    DIAG_LOST_STACKS,
    DIAG_SHORT_STACKS,
    DIAG_LOST_BLOCKS,
    DIAG_LOST_PROCESSES,
    DIAG_LOST_EVENTS,
    DIAG_LOST_CALLS,
    DIAG_IMPOSSIBLE_SIZES,
    DIAG_FOLDED_ROWS,
    DIAG_NOT_COVERED,
    DIAG_LATE_PROBES,
    DIAG_FEW_BURSTS,
    DIAG_DENSE_EVENTS,
    DIAG_NOTHING_SAMPLED,
    DIAG_OVER_BUDGET,
    DIAG_SLOW_DETACH,
    DIAG_PROBES_REFUSED,
    DIAG_TOO_MANY_FILES,
    DIAG_LINKED_ALLOCATOR,
    DIAG_UNSAFE_RETURN_PROBES,
    DIAG_DEBUGGER,
    DIAG_STOPPED,
    DIAG_NO_FREES,
    DIAG_FILTERED_PEAK,
    DIAG_UNKNOWN_NAMES,
    DIAG_UNSUPPORTED_RUNTIME,
    DIAG_INEXACT_RUNTIME,
    DIAG_APPROXIMATE_PEAK,
    DIAG_APPROXIMATE_LIVE,
    DIAG_INCOMPLETE_GC,
    DIAG_REGION_NOT_FOUND,
    DIAG_REGION_NOT_FOLLOWED,
    DIAG_REGION_UNBALANCED,
    DIAG_REGION_OVERFLOW,
    DIAG_UNEXPLAINED_GROWTH,
    DIAG_FRAGMENTATION,
    DIAG_REPLACED_OLDER,
    DIAG_RESIZED_BLOCKS,
    DIAG_UNALLOCATED_GROWTH,
    DIAG_COLLECTED_HEAP,
    DIAG_EXISTING_CHILDREN,
    DIAG_NO_FULL_COLLECTION,
    DIAG_KILLED,
    DIAG_MISSING_SYMBOLS,
    DIAG_UNWALKED_ALLOCATOR,
    DIAG_DAMAGED_HEAP,
    DIAG_SWAPPED_OUT,
    DIAG_NO_REGISTERS,
    DIAG_NOT_SCANNED,
    DIAG_NO_MAKERS,
    DIAG_CUT_SHORT,
    DIAG_THIN_EVIDENCE,
    DIAG_SAMPLER_BYPASSED,
    DIAG_FREE_LISTS,
    DIAG_NOT_INJECTED,
    DIAG_FIRST_TOUCH,
    DIAG_SAMPLED_PAGES,
    DIAG_MISSING_JIT_NAMES,
    DIAG_NOT_DOWNLOADED,
    DIAG_LEAKED,
    DIAG_LAZY_FREE,
};

struct diagnostic {
    const char *kind; /* as in JSON; a saved profile may have kinds of a later release */
    int pid;          /* 0 unless it is about one process */
    unsigned traits;
    bool is_said;   /* it is on stderr already */
    bool names_pid; /* in a command, which is void once the process has ended */
    char message[]; /* printable; ends with the next thing to try */
};

struct interval {
    int64_t low;
    int64_t high;
};

/* How the figures came about. With any method but the first, every figure is an estimate. */
enum count_method {
    METHOD_EXACT = 0,
    METHOD_BURSTS,
    METHOD_SAMPLING,
    METHOD_UNKNOWN, /* in a profile that a later release saved */
};

struct quality {
    int64_t lost;
    bool estimated; /* some figure is, even if the method is exact */
    enum count_method method;
    const char *unknown_method; /* the name of METHOD_UNKNOWN */
    unsigned has_interval;
    struct interval interval[COUNTER_COUNT]; /* holds the true total with 95% confidence */
    GPtrArray *diagnostics;
};

/* As in JSON; NULL for METHOD_EXACT. */
const char *quality_method_name(const struct quality *quality);
/* The inverse. `name` must last as long as the profile. */
void quality_parse_method(struct quality *quality, const char *name);
/* Adds a diagnostic, unless one has that finding already. */
void diagnose(struct quality *quality, enum diagnostic_kind kind, int pid, const char *format, ...)
    G_GNUC_PRINTF(4, 5);
/* The same with `advice`, which may be NULL, in place of the kind's. It is no part of the finding.
 */
void diagnose_with(struct quality *quality, enum diagnostic_kind kind, int pid, const char *advice,
                   const char *format, ...) G_GNUC_PRINTF(5, 6);
/* Gives the one at `index` a message that names no PID in a command. */
void quality_reword(struct quality *quality, guint index, const char *message);
/* Adds one as a saved profile has it. `kind` must last as long as the profile. */
struct diagnostic *quality_add(struct quality *quality, const char *kind, int pid,
                               const char *message);
/* Drops the diagnostics that each poll raises anew for as long as they are true. */
void quality_begin_poll(struct quality *quality);
int quality_count(const struct quality *quality, enum diagnostic_kind kind);
/* NULL if there is none. */
const struct diagnostic *quality_first(const struct quality *quality, enum diagnostic_kind kind);
void quality_drop(struct quality *quality, enum diagnostic_kind kind, int pid);
/* From the end of each message that ends in `advice`. */
void quality_drop_advice(struct quality *quality, const char *advice);

enum urgency {
    SAY_URGENT,     /* what the user should hear at once */
    SAY_ALL_URGENT, /* also those with a running count, once the run is over */
    SAY_ALL
};

/* Prints diagnostics on stderr, each only once. */
void quality_say(const struct quality *quality, enum urgency urgency);
