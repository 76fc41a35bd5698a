/* The parts of a run, for the steps in this folder. Each keeps its state behind its own header. */
#pragma once

#include "budget/throttle.h"
#include "collect/sources.h"
#include "runtime/late_names.h"
#include "runtime/perf_map.h"
#include "target/tracer.h"

struct parts {
    const struct request *request;
    const struct plan *plan; /* the request's, or `plan_in_bursts` once fallback.c has set that */
    struct plan plan_in_bursts;
    struct profile *profile;
    struct trial trial;
    struct kernel *kernel;
    struct ledger *ledger;
    struct cache *cache;
    struct processes *processes;
    struct tracer *tracer;
    struct attachments *attachments;
    struct sources *sources;
    struct throttle *throttle;
    struct late_names *late_names; /* or NULL */
    PerfMaps *perf_maps;
    struct samples *samples;
    struct resident_watch *resident;
    struct endings *endings;
    struct slowdown *slowdown;
    struct injection *injection;
    struct holders *holders; /* or NULL */
};

/* Needs `request`, `plan` and `profile`. Call parts_release() whatever it returns. */
bool parts_create(struct parts *parts, GError **error);
/* Has each part release the images that are in this state or a later one. Returns how many. */
guint parts_release_images(const struct parts *parts, enum image_state from_state);
void parts_release(struct parts *parts);
