/* What the unwinder in bpf/core needs from user space: module ids and unwind tables. */
#pragma once

#include "binary/cache.h"
#include "probe/kernel.h"

/* The id of the module that the probes know the file as, or 0. */
uint32_t unwinder_identify(struct kernel *kernel, int fd, struct module_key *key);
/* Builds the module's table and hands it over. False if it finds no room. */
bool unwinder_add_table(const struct kernel *kernel, struct module *module);
/* Allocations made by the call that returns to `address` are counted elsewhere, not as native. */
bool unwinder_mark_inner_call(const struct kernel *kernel, const struct module *module,
                              uint64_t address, enum inner_call kind);
void unwinder_drop_module(const struct kernel *kernel, const struct module *module);
/* Drops the files that the kernel numbered `before` this one and that we never came to open. */
void unwinder_drop_strays(const struct kernel *kernel, const struct cache *cache, uint32_t before);
