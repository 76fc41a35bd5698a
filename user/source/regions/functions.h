/* The functions that --region names. */
#pragma once

#include "regions/abi.h"
#include "regions/regions.skel.h"
#include "source/source.h"

extern const struct bpf_code regions_code;

struct region_function {
    uint64_t address;
    uint16_t number;   /* of its region; overloads and compiler clones share one */
    bool is_remainder; /* the compiler split it off a function, which may call it */
};

struct region_functions {
    const struct context *context;
    GPtrArray *names;  /* of regions, as strings of the profile; the first is number 1 */
    GHashTable *found; /* the names of context.regions that have matched */
};

void region_functions_init(struct region_functions *functions, const struct context *context);
void region_functions_release(struct region_functions *functions);
/* The matching functions in `module`, as struct region_function. */
GArray *region_functions_in(struct region_functions *functions, const struct module *module);
/* Raises a diagnostic for each unmatched name; with `may_match_later`, also prints a note now. */
void region_functions_report_missing(const struct region_functions *functions,
                                     bool may_match_later);
