/* From a build's sites to probes. */
#pragma once

#include "runtime/python/process.h"

/*
 * Appends the probes of an interpreter and tells the kernel about it, or sets build->problem.
 * `recipes` holds each struct python_recipe that the kernel has, at its index.
 */
void plan_interpreter(const struct context *context, struct module *module, struct build *build,
                      GArray *recipes, GArray *probes);
