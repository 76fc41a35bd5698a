/* Finds the code in a sampled process whose allocations go around the sampler, and names it. */
#pragma once

#include "source/source.h"

/* Once for each file, while its symbols are at hand. */
void bypass_study(struct module *module);
/* While --inject has yet to hook the new files of an image, those are no bypass. */
void bypass_await_hooks(struct image *image, bool awaits);
/* At each poll. It looks only now and then, unless this is the `last`. */
void bypass_look(const struct context *context, struct image *image, bool last);
/* Warns of an allocator that is linked into the program, whenever the mappings have changed. */
void bypass_find_linked(const struct context *context, const struct image *image);
void bypass_forget(struct image *image);
