/* The one list of sources and languages, for BPF and user space. core/ knows none of them. */
#pragma once

#include "core/abi.h"

/* Which source a row or an event is from. Sources plan their probes in this order. */
enum origin {
    ORIGIN_NATIVE, /* the allocators, or the sampler in their place */
    ORIGIN_PYTHON,
    ORIGIN_SWIFT,
    ORIGIN_JULIA,
    ORIGIN_JAVA,
    ORIGIN_PAGES,
    ORIGIN_REGIONS, /* last, as its probes are placed around those of the others */
    ORIGIN_COUNT
};

#define FRAME_PYTHON FRAME_FIRST_INTERPRETED

/* The maps of budget/maps.h. */
#define BUDGET_MAPS(X) X(burst_control) X(meters) X(slices)
/* The maps that all objects share: those of core/maps.h, and those that come with hooks.h. */
#define CORE_MAPS(X) \
    X(control)       \
    X(costs)         \
    X(frame_cache)   \
    X(events)        \
    X(threads)       \
    X(processes)     \
    X(rows)          \
    X(chunks)        \
    X(blocks)        \
    X(more_blocks)   \
    X(modules) X(table_sizes) X(table_pages) X(inner_calls) BUDGET_MAPS(X)
/* CORE_MAPS, and the maps that come with take_stack.h. */
#define STACK_MAPS(X) \
    CORE_MAPS(X)      \
    X(python_threads) X(python_builds) X(python_cache) X(python_names) X(python_notices)
