/* Names for code in ELF files. */
#pragma once

#include "profile/profile.h"
#include "target/image.h"

/* Appends the struct frame at `offset`, inlined functions first. */
void name_native_frame(struct profile *profile, struct module *module, uint32_t offset,
                       GPtrArray *frames);
/* A new array of what the debug file makes of `frame`; empty if it knows no more. */
GPtrArray *rename_native_frame(struct profile *profile, struct binary *debug,
                               const struct frame *frame);
