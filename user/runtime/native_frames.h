/* Names for code in ELF files. */
#pragma once

#include "profile/profile.h"
#include "target/image.h"

/* Appends the struct frame at `offset`, inlined functions first. */
void name_native_frame(struct profile *profile, struct module *module, uint32_t offset,
                       GPtrArray *frames);
