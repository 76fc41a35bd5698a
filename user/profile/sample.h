/* The counters of one stack in one process. */
#pragma once

#include "profile/counters.h"
#include "profile/names.h"
#include "profile/process.h"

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
    bool has_ended;     /* as last read; reports go by the process, if there is one */
};

struct sample *profile_add_sample(struct profile *profile, struct profile_process *process,
                                  const GPtrArray *frames, bool truncated);
struct sample *profile_add_sample_at(struct profile *profile, struct profile_process *process,
                                     struct stack *stack);
/* The one sample named `name` and kept in `*slot`, made when first asked for. */
struct sample *profile_special_sample(struct profile *profile, struct sample **slot,
                                      const char *name);
void sample_free(void *sample);
void sample_set_stack(struct profile *profile, struct sample *sample, const GPtrArray *frames,
                      bool truncated);

bool sample_has_ended(const struct sample *sample);
/* The sample's counters, without what an ended process left live. */
struct counters sample_now(const struct sample *sample);
/* The sum has at least the `measured` counters, and a peak of at most `peak_bytes`. */
struct counters samples_sum(const GPtrArray *samples, unsigned measured, int64_t peak_bytes);
