/* The functions that --region names. */
#pragma once

#include "runtime/runtime.h"

struct region_function {
    uint64_t address;
    uint16_t number;   /* its region's: overloads and a compiler's copies share one */
    bool is_remainder; /* split off a function, whose head may call it */
};

struct region_functions {
    const struct runtime_host *host;
    GPtrArray *names;  /* of regions, as strings of the profile; the first is number 1 */
    GHashTable *found; /* the names of host.regions that have matched */
};

void region_functions_init(struct region_functions *functions, const struct runtime_host *host);
void region_functions_release(struct region_functions *functions);
/* Those in `module`, as struct region_function. */
GArray *region_functions_in(struct region_functions *functions, const struct module *module);
/* Says which names have matched nothing. Only with `last` does that go into the report. */
void region_functions_say_missing(const struct region_functions *functions, bool last);
