/* The parts of a run, for the steps in this folder. Each keeps its state behind its own header. */
#pragma once

#include "budget/policy.h"
#include "collect/sources.h"
#include "target/tracer.h"

struct parts {
    const struct request *request;
    struct profile *profile;
    struct kernel *kernel;
    struct ledger *ledger;
    struct cache *cache;
    struct processes *processes;
    struct tracer *tracer;
    struct attachments *attachments;
    struct sources *sources;
    struct policy *policy;
};
