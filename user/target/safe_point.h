/*
 * Stops a thread where it can call the loader and the allocator: while it waits for input or for
 * time to pass, or in code that neither of those has called.
 */
#pragma once

#include "target/borrow.h"
#include "target/image.h"

struct safe_places {
    GArray *code; /* struct range, sorted */
    bool is_musl;
    bool may_prolong; /* a wait of over a second that would begin again */
};

struct safe_places safe_places_of(const struct image *image);

bool stop_at_safe_point(struct borrowed *thread, pid_t tid, const struct safe_places *places,
                        gint64 patience_us);
