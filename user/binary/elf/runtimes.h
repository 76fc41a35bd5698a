/* Which language's runtime a file holds. */
#pragma once

#include "binary/elf/binary.h"
#include "profile/collected_heap.h"

bool binary_has_v8(struct binary *binary);
/* The heap of the collector in the file of this name, or NULL. */
const struct collected_heap *binary_collected_heap(struct binary *binary, const char *name);
/* The enum process_trait bits that the file gives a process, beside allocator_traits(). */
unsigned binary_traits(struct binary *binary);
