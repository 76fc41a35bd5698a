/* Finding the files that hold a binary's debug data. */
#pragma once

#include "binary/binary.h"

/* Opens a regular file, and nothing else, with `root` as its root directory. -1 on failure. */
int open_regular_in(int root, const char *path);
/* As above, following no link at all. */
int open_plain_in(int root, const char *path);
/* Without a root, following the magic links of /proc. */
int open_regular(const char *path);

/* Sets binary->debug and ->supplement, looking under the target's `root` (or -1), then ours. */
void binary_find_debug_files(struct binary *binary, int root, const char *path);
/* In hexadecimal, or NULL. */
char *binary_build_id(const struct binary *binary);
