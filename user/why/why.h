/* `allocprof why`: watches processes with the instruments that their memory calls for. */
#pragma once

#include "collect/request.h"

struct why_request {
    const GArray *pids;
    bool follows;       /* their descendants */
    gint64 duration_us; /* 0: one look */
    bool must_be_sure;  /* of every leak, however long the looks take */
    /* Gets what is going on, and NULL when all is over. May be NULL. */
    void (*on_progress)(const char *step);
};

struct why_outcome {
    struct profile *profile; /* the last snapshot, with a survey */
    bool was_terminated;     /* by SIGTERM or SIGHUP */
};

/* Probes may still be closing when this returns: call links_finish() before exit. */
bool why_investigate(const struct why_request *request, struct why_outcome *outcome,
                     GError **error);
/* Works out the makers and the verdicts of a profile that has a survey, saved or not. */
void why_conclude(struct profile *profile, const struct view *view);
