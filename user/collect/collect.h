/* One profiling run, from loading the probes to a finished profile. */
#pragma once

#include "collect/request.h"

struct outcome {
    struct profile *profile;
    int command_status;
    bool was_terminated; /* by SIGTERM or SIGHUP */
};

/* Probes may still be closing when this returns: call links_finish() before exit. */
bool collect(const struct request *request, struct outcome *outcome, GError **error);
/* For an observer: the profile as of now. It may change once on_wake() has returned. */
const struct profile *collect_refresh(struct run *run);
/* For an observer: these start and stop instruments of the plan, as in collect/sources.h. */
bool collect_start(struct run *run, unsigned origins, GError **error);
void collect_stop(struct run *run, unsigned origins);
