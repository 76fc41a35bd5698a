/* The probes that tell us when a process is about to run new code. */
#pragma once

#include "binary/cache.h"

/* On the dynamic loader, whenever it maps a file, which may need probes in turn. */
void plan_loader_probes(struct module *module);
/* On the C library's functions that fork or exec. */
void plan_spawn_probes(struct module *module);
