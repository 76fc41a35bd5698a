/* Where regions begin and end. Each function appends struct probe to `probes`. */
#pragma once

#include "source/regions/functions.h"

void plan_markers(const struct module *module, GArray *probes);
/* `probes` must already hold the probes of the other sources. */
void plan_calls(const struct context *context, const struct module *module, const GArray *functions,
                GArray *probes);
/* Where exceptions and longjmp leave frames. */
void plan_unwinders(const struct module *module, GArray *probes);
/* Does nothing, and returns false, unless a call returns to `address`, which is untrusted. */
bool plan_return_site(const struct module *module, uint64_t address, GArray *probes);
