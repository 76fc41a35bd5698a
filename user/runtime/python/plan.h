/* From a build's sites to probes. */
#pragma once

#include "runtime/python/build.h"
#include "runtime/runtime.h"

/*
 * Appends the probes of an interpreter and tells the kernel about it, or sets build->problem.
 * `recipes` holds each struct python_recipe that the kernel has, at its index.
 */
void plan_interpreter(const struct runtime_host *host, struct module *module, struct build *build,
                      GArray *recipes, GArray *probes);

extern const struct bpf_code python_code;
