/*
 * Keeps the probes within --max-overhead: carries out what the policy decides, and scales up the
 * counts of its bursts. The throttle never reads rows itself. It asks the loop to.
 */
#pragma once

#include "budget/occasion.h"
#include "probe/attachments.h"
#include "probe/ledger.h"
#include "probe/trial.h"

struct throttle_setup {
    double max_overhead;   /* in percent; with 0 the probes stay attached, and counts are exact */
    double exact_overhead; /* as for policy_new() */
    bool is_command; /* then events count from its first instruction, before throttle_start() */
    struct trial trial;
    struct kernel *kernel;
    struct ledger *ledger;
    struct attachments *attachments;
    const struct processes *processes;
    struct quality *quality;
};

struct throttle *throttle_new(const struct throttle_setup *setup, GError **error);
void throttle_free(struct throttle *throttle);
/* Once in a run. To start again after ON_STOP, step with ON_START. */
void throttle_start(struct throttle *throttle);

/* Whether sites are attached that only a step would detach in time to keep the budget. */
bool throttle_needs_steps(const struct throttle *throttle);
/* A poll would cut the burst short. */
bool throttle_is_in_burst(const struct throttle *throttle);
/* Until the first pause, counts are exact. */
bool throttle_has_paused(const struct throttle *throttle);
/* Only after that pause. */
struct payer throttle_payer(const struct throttle *throttle);
/* When the next step is due, in g_get_monotonic_time(). Before then, ON_WAKE does nothing. */
gint64 throttle_deadline(const struct throttle *throttle);
/* Unless it returns READ_NO_ROWS, read those rows and call throttle_rows_were_read(). */
enum rows_to_read throttle_step(struct throttle *throttle, enum occasion occasion);
void throttle_rows_were_read(struct throttle *throttle);
/* For long work to call now and then: detaches sites that have turned hot in a pause. */
void throttle_watch(struct throttle *throttle);

/* The share of a core that polls may take. */
double throttle_poll_share(const struct throttle *throttle);

/* These replace counts with estimates, if there were bursts. */
void throttle_scale_row(struct throttle *throttle, uint32_t image, uint64_t row,
                        struct counters *counters);
void throttle_scale_lost(const struct throttle *throttle, struct counters *counters);
/* The image's next estimates are final. */
void throttle_conclude_image(struct throttle *throttle, uint32_t image);
/* Forgets images that have left the table of processes, or never got there. */
void throttle_release_images(struct throttle *throttle);
/* Says in the quality how good the estimates are. */
void throttle_assess(const struct throttle *throttle, const struct profile *profile);
