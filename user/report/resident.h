/* The targets' resident memory, beside what their rows hold. */
#pragma once

#include "profile/selection.h"

struct resident_sum {
    int processes;
    bool have_ended;
    struct memory memory;
    int64_t copied_bytes;
    int64_t live_bytes;
    int64_t
        repeated_bytes; /* in a snapshot: of `rss_end`, on pages that count for another process */
};

/* Of the running processes or, if there is none, the ended ones. */
struct resident_sum resident_sum(const struct profile *profile);
/* One line; NULL if nothing is known. */
char *resident_note(const struct profile *profile);
/* Of a snapshot: a new line with the parts of resident memory, the largest first. */
char *areas_note(const struct profile *profile);
/* For a snapshot of several processes, or NULL: how it counts the pages that they share. */
char *sharing_note(const struct profile *profile);
/* For a snapshot in which workers have copied much; or NULL. */
char *copies_note(const struct profile *profile);
/* For a snapshot whose rows are the smaller part of resident memory; or NULL. */
char *coverage_note(const struct selection *shown);
