/*
 * The one list of what instruments and languages keep inside the core's structs, where a probe
 * reaches it with no further lookup. The core copies and clears these parts, and reads none.
 */
#pragma once

#include "budget/parts.h"
#include "java/parts.h"
#include "julia/parts.h"
#include "pages/parts.h"
#include "python/parts.h"

/* In struct process. A forked child gets a copy. Every field is a __u64, for SETTING(). */
struct inherited_parts {
    struct java_settings java;
    struct python_settings python;
    struct julia_settings julia;
    struct page_settings pages;
};

/* In struct process. Each image begins with zeros. */
struct image_parts {
    struct busy_period busy_period;
};

struct thread_parts {
    struct metered_hit last_metered;
};

struct row_parts {
    struct row_listing listing;
};

struct config_parts {
    struct page_config pages;
    struct budget_config budget;
};
