/* What was read of the targets' files. It outlives each look at a heap, so it is read once. */
#pragma once

#include "binary/debug/types_store.h"

struct known_files {
    GHashTable *binaries; /* for files_share_binaries() */
    struct type_store *types;
};

/* NULL gives a new one. */
struct known_files *known_files_ref(struct known_files *known);
void known_files_unref(struct known_files *known);
