/*
 * A thread of another process that is held in user space, and makes system calls for us. It never
 * runs the target's code or uses its stack meanwhile, and goes on by itself if we die.
 */
#pragma once

#include "error.h"
#include "target/image.h"

struct entry;

/* Maps `code` on new pages at `address`, which is aligned. Fails if anything is there. */
bool entry_map_code(struct entry *entry, uint64_t address, const void *code, size_t size,
                    GError **error);
