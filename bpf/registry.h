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

/* Where each one's part of process.setting begins. */
#define SETTING_PAGES SETTING_FIRST_LANGUAGE
#define SETTING_PYTHON (SETTING_PAGES + 14)
#define SETTING_JULIA (SETTING_PYTHON + 6)
#define SETTING_JAVA (SETTING_JULIA + 5)

/* The maps that all objects share: those of core/maps.h. */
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
    X(modules) X(table_sizes) X(table_pages) X(meters) X(slices) X(inner_calls)
/* Those, and the maps that come with take_stack.h. */
#define STACK_MAPS(X) \
    CORE_MAPS(X)      \
    X(python_threads) X(python_builds) X(python_cache) X(python_names) X(python_notices)
