/* Where Swift's runtime is probed, whether it is a shared library or linked into the program. */
#pragma once

#include "runtime/language.h"
#include "swift/swift.skel.h"

extern const struct bpf_code swift_code;

/* Appends struct probe. Without `frees`, omits return probes and those only the balance needs. */
void plan_swift(struct module *module, bool frees, GArray *probes);
