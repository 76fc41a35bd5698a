/*
 * When the probes are attached: always or, under --max-overhead, in bursts whose counts are scaled
 * up. The policy never reads rows itself. It asks the loop to.
 */
#pragma once

#include "probe/attachments.h"
#include "probe/ledger.h"
#include "probe/trial.h"

enum occasion {
    ON_WAKE,    /* does nothing before the deadline */
    ON_POLL,    /* ends a burst, so that every row can be read */
    ON_SUSPEND, /* begins a pause, as nobody would end a burst */
    ON_STOP
};

enum rows_to_read {
    READ_NO_ROWS,
    READ_TOUCHED_ROWS,
    READ_ALL_ROWS
};

struct policy_setup {
    double max_overhead; /* in percent; with 0 the probes stay attached, and counts are exact */
    bool is_command;     /* then events count from its first instruction, before policy_start() */
    struct trial trial;
    struct kernel *kernel;
    struct ledger *ledger;
    struct attachments *attachments;
    const struct processes *processes;
    struct quality *quality;
};

struct policy *policy_new(const struct policy_setup *setup, GError **error);
void policy_free(struct policy *policy);
void policy_start(struct policy *policy);

/* Whether sites are attached that only a step would detach in time to keep the budget. */
bool policy_needs_steps(const struct policy *policy);
/* A poll would cut it short. */
bool policy_is_in_burst(const struct policy *policy);
/* Until the first pause, counts are exact. */
bool policy_has_paused(const struct policy *policy);
/* When the next step is due, in g_get_monotonic_time(). */
gint64 policy_deadline(const struct policy *policy);
/* Unless it returns READ_NO_ROWS, read those rows and call policy_rows_were_read(). */
enum rows_to_read policy_step(struct policy *policy, enum occasion occasion);
void policy_rows_were_read(struct policy *policy);
/* For long work to call now and then: detaches sites that have turned hot in a pause. */
void policy_watch(struct policy *policy);

/* The share of a core that polls may take. */
double policy_poll_share(const struct policy *policy);

/* These replace counts with estimates, if there were bursts. */
void policy_scale_row(struct policy *policy, uint32_t image, uint64_t row,
                      struct counters *counters);
void policy_scale_lost(const struct policy *policy, struct counters *counters);
/* The image's next estimates are final. */
void policy_conclude_image(struct policy *policy, uint32_t image);
/* Those that have left the table of processes, or whose events were lost and never got there. */
void policy_release_images(struct policy *policy);
/* Says in the quality how good the estimates are. */
void policy_assess(const struct policy *policy, const struct profile *profile);
