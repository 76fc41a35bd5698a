/* Where Swift's runtime is probed, be it a shared library or part of the program. */
#pragma once

#include "runtime/language.h"
#include "swift/swift.skel.h"

extern const struct bpf_code swift_code;

/* Appends struct probe. Without `frees` there is no return probe, nor any for the balance alone. */
void plan_swift(struct module *module, bool frees, GArray *probes);
